package cores

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// all returns the number of cores that the runtime would use by itself.
func all(t *testing.T) int {
	t.Helper()
	runtime.SetDefaultGOMAXPROCS()
	if runtime.GOMAXPROCS(0) < 2 {
		t.Fatal("this test needs two cores")
	}
	return runtime.GOMAXPROCS(0)
}

func expect(t *testing.T, when string, want int) {
	t.Helper()
	if got := runtime.GOMAXPROCS(0); got != want {
		t.Errorf("%s there are %d cores, want %d", when, got, want)
	}
}

func TestCoresFollowTheLoad(t *testing.T) {
	every, g := all(t), governor{wide: true}
	defer g.widen()
	for _, step := range []struct {
		when          string
		used          float64
		periods, want int
	}{
		{"in a short lull", 0.1, calmPeriods - 1, every},
		{"under a load that one core could just carry", 0.8, 3 * calmPeriods, every},
		{"in a second short lull", 0.1, calmPeriods - 1, every},
		{"in a long lull", 0.1, 1, 1},
		{"under a load that one core just carries", 0.8, 3 * calmPeriods, 1},
		{"after one busy period", 0.95, 1, every},
		{"just after it", 0, 1, every},
	} {
		for range step.periods {
			g.observe(step.used, false)
		}
		expect(t, step.when, step.want)
	}
}

func TestAPileOfDataGetsAllCoresOnlyUnderLoad(t *testing.T) {
	every, g := all(t), governor{wide: true, calmFor: calmPeriods}
	defer g.widen()
	g.observe(0.1, true)
	expect(t, "after a burst", 1)
	for range 2 * calmPeriods {
		g.observe(0.5, true)
		expect(t, "during a download", every)
	}
}

func TestLongWorkBorrowsCores(t *testing.T) {
	every, g := all(t), governor{wide: true, calmFor: calmPeriods}
	defer g.widen()
	WithExtra(func() { expect(t, "in long work under load", every) })
	g.observe(0, false)
	WithExtra(func() {
		expect(t, "in long work", 2)
		WithAll(func() { expect(t, "in work that counts them", every) })
		WithExtra(func() {})
		expect(t, "after other long work", 2)
	})
	expect(t, "after all work", 1)
}

func TestGovernMeasuresTheProgram(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	every := all(t)
	// On this clock, the test's own work takes no time but does take CPU.
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { Govern(ctx) })
		rest := func() { time.Sleep(2*calmPeriods*period + period/2) }
		rest()
		expect(t, "at rest", 1)
		for start := cpuTime(); cpuTime()-start < period; {
			runtime.Gosched()
		}
		time.Sleep(period)
		expect(t, "after work", every)
		rest()
		expect(t, "at rest again", 1)
		cancel()
		running.Wait()
		expect(t, "at the end", every)
	})
}

func TestTheUsersSettingStands(t *testing.T) {
	t.Setenv("GOMAXPROCS", "3")
	runtime.GOMAXPROCS(3)
	defer runtime.SetDefaultGOMAXPROCS()
	synctest.Test(t, func(t *testing.T) {
		go Govern(t.Context())
		time.Sleep(2 * calmPeriods * period)
		expect(t, "at rest", 3)
		WithAll(func() { expect(t, "in work that counts them", 3) })
		WithExtra(func() { expect(t, "in long work", 3) })
	})
}
