package member

import (
	"net/netip"
	"testing"
	"time"
)

func TestUploadsShareTheQueueButEachCanFillItsPath(t *testing.T) {
	for _, tc := range []struct {
		roundTrip     time.Duration
		uploads, want int
	}{
		{time.Millisecond, 0, 4 << 20},
		{time.Millisecond, 1, 4 << 20},
		{time.Millisecond, 2, 2 << 20},
		{time.Millisecond, 100, 1 << 20},
		{10 * time.Millisecond, 100, 5 << 20},
		{time.Second, 100, MaxBuffer},
	} {
		s := &Stream{handshake: tc.roundTrip}
		s.remote = netip.MustParseAddrPort("100.64.0.1:80")
		if got := s.UsefulBuffer(tc.uploads); got%s.Batch() != 0 || got > tc.want || got <= tc.want-s.Batch() {
			t.Errorf("one of %d uploads over %v gets %d, want the whole batches in %d", tc.uploads, tc.roundTrip, got, tc.want)
		}
	}
}
