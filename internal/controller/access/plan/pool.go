package plan

import (
	"time"

	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// Three things keep a listen port from leading to two targets:
//   - A Service keeps a port, without a grant, for Rest after its last use.
//   - The Ledger holds what was given out and the cache may not show.
//   - Ports are given out in turn, from blocks that the search ConfigMap reserves
//     first. A new leader starts after the last block, clear of any write that
//     its predecessor still has in flight.

// blockSize is how many listen ports one write reserves.
const blockSize = 128

// A Ledger is what one plan hands to the next.
type Ledger struct {
	next int32
	// loans and readings are by the name of their Service.
	loans    map[string][]loan
	readings map[string]*reading
	// whole is the planner of the last whole plan, with every amendment since.
	whole *planner
}

// A loan is a listen port that was wanted within the last Rest.
type loan struct {
	portKey
	listen  int32
	account string
	// freed is zero while it is wanted.
	freed time.Time
}

type pool struct {
	next  int32
	taken map[int32]bool
	// moved is set once a port has been given out.
	moved bool
}

// newPool goes on where the last plan stopped, if that lies in the reserved block.
func newPool(reserved, next int32) pool {
	if reserved < gatewayroute.FirstListenPort {
		reserved = gatewayroute.FirstListenPort
	}
	if next == 0 || blockEnd(next) != reserved {
		next = reserved
	}
	return pool{next: next, taken: map[int32]bool{}}
}

// blockEnd returns the first start of a block at or after a port.
func blockEnd(port int32) int32 {
	return wrap(gatewayroute.FirstListenPort + (port-gatewayroute.FirstListenPort+blockSize-1)/blockSize*blockSize)
}

func wrap(port int32) int32 {
	if port > gatewayroute.LastListenPort {
		return gatewayroute.FirstListenPort
	}
	return port
}

// take returns the next free port. There is one, as the limits are below their number.
func (p *pool) take() int32 {
	for p.taken[p.next] {
		p.next = wrap(p.next + 1)
	}
	port := p.next
	p.taken[port], p.next, p.moved = true, wrap(port+1), true
	return port
}

func (p *planner) ledger() Ledger {
	ledger := Ledger{next: p.Ledger.next, loans: make(map[string][]loan, len(p.drafts)), readings: p.readings}
	if p.pool.moved { // Else a cache that lacks the reservation would cost the rest of the block.
		ledger.next = p.pool.next
	}
	for service, d := range p.drafts {
		for key, port := range d.ports {
			l := loan{portKey: key, listen: port.listen, account: port.account}
			if !port.wanted {
				if l.freed = port.freed; l.freed.IsZero() {
					l.freed = p.Now
				}
				if !port.lent || p.due(l.freed.Add(Rest)) {
					continue
				}
			}
			ledger.loans[service] = append(ledger.loans[service], l)
		}
	}
	return ledger
}
