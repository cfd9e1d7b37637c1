package proxy

import (
	"testing"

	"github.com/coredns-ts/coredns-ts/internal/forward/member"
	"github.com/coredns-ts/coredns-ts/internal/forward/quota"
)

func TestAWindowGrowsWithinItsShare(t *testing.T) {
	for budget, want := range map[int]int{512 << 20: member.MaxBuffer, 4 << 20: 256 << 10, 256 << 10: member.MinSendBuffer} {
		size := member.MinSendBuffer
		w := &window{memory: quota.New(budget), resize: func(n int) { size = n }, least: size, most: func() int { return member.MaxBuffer }, size: size}
		for range 1000 {
			if !w.reserve(bufferSize) {
				t.Fatalf("a budget of %d has no room", budget)
			}
		}
		w.shrinkIf(func() bool { return false })
		if size != want || w.memory.Used() != want+bufferSize {
			t.Errorf("with a budget of %d it has %d and is charged %d, want %d", budget, size, w.memory.Used(), want)
		}
		if w.shrinkIf(func() bool { return true }); size != member.MinSendBuffer || w.memory.Used() != 0 {
			t.Errorf("once empty it has %d and is charged %d", size, w.memory.Used())
		}
	}
}

func TestAWindowFollowsItsUsefulSize(t *testing.T) {
	size, useful := member.MinSendBuffer, 0
	w := &window{memory: quota.New(512 << 20), resize: func(n int) { size = n }, least: size, most: func() int { return useful }, size: size}
	for _, useful = range []int{4 << 20, 1 << 20, 2 << 20} {
		for range 1000 {
			w.reserve(bufferSize)
		}
		// The stack may still hold what the largest window let in.
		if size != useful || w.memory.Used() != 4<<20+bufferSize {
			t.Errorf("it has %d and is charged %d, want %d and the charge for its largest", size, w.memory.Used(), useful)
		}
	}
}
