// Package cores keeps the program on one core for as long as that is enough.
//
// A packet passes through five goroutines. While the runtime has an idle core, each
// hand-over wakes a thread for it, which costs a short request more than its own work.
package cores

import (
	"context"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// period is how long a burst may have to wait for more cores.
	period = 100 * time.Millisecond
	// Above busy, one core holds traffic up. Below calm, it has room to spare. Both are in cores.
	busy, calm = 0.9, 0.7
	// Below working, data piles up because it comes in bursts, and not for want of a core.
	working = 0.4
	// calmPeriods keeps a load that comes in bursts from meeting one core at each burst.
	calmPeriods = 20
)

// claims decide the number of cores. The program starts with a claim to all, which Govern gives up when it is calm.
var claims = struct {
	sync.Mutex
	all, extra int
}{all: 1}

// Govern follows the program's use of the CPU until ctx ends. It does nothing if the user has set GOMAXPROCS.
func Govern(ctx context.Context) {
	if os.Getenv("GOMAXPROCS") != "" {
		return
	}
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	g, since, spent := governor{wide: true}, time.Now(), cpuTime()
	defer g.widen()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now, total := time.Now(), cpuTime()
		g.observe((total-spent).Seconds()/now.Sub(since).Seconds(), behind.Swap(false))
		since, spent = now, total
	}
}

var behind atomic.Bool

// Behind says that data has piled up between two steps that could run side by side.
func Behind() { behind.Store(true) }

// WithAll runs work with every core, for code that sizes itself by their number.
func WithAll(work func()) { with(&claims.all, work) }

// WithExtra runs long work with a second core, so that no packet waits for it.
func WithExtra(work func()) { with(&claims.extra, work) }

func with(count *int, work func()) {
	claim(count, 1)
	defer claim(count, -1)
	work()
}

func claim(count *int, change int) {
	claims.Lock()
	defer claims.Unlock()
	wasWide := claims.all > 0
	if *count += change; claims.all == 0 {
		runtime.GOMAXPROCS(1 + min(claims.extra, 1))
	} else if !wasWide {
		runtime.SetDefaultGOMAXPROCS()
	}
}

type governor struct {
	wide    bool
	calmFor int
}

// observe takes the cores that were in use during one period, and whether Behind was called in it.
func (g *governor) observe(used float64, behind bool) {
	pressed := used > busy || behind && used > working
	if g.calmFor++; pressed || used >= calm {
		g.calmFor = 0
	}
	if pressed {
		g.widen()
	} else if g.wide && g.calmFor >= calmPeriods {
		g.wide = false
		claim(&claims.all, -1)
	}
}

func (g *governor) widen() {
	if !g.wide {
		g.wide = true
		claim(&claims.all, 1)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for other arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
