package process

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a running program has consumed.
type Usage struct {
	CPU       time.Duration // user and system
	Resident  uint64        // bytes, now
	Anonymous uint64        // the part of those that is no mapped file
}

// Usage reads the program's figures from /proc, so it works on Linux only.
func (p *Process) Usage() (Usage, error) {
	if !p.Running() {
		return Usage{}, fmt.Errorf("%s is not running:\n%s", p.name(), p.tail())
	}
	pid := p.current().cmd.Process.Pid
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	cpu, err := cpuTime(pid)
	return Usage{CPU: cpu, Resident: status.VmRSS, Anonymous: status.RssAnon}, err
}
