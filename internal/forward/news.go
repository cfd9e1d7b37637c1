package forward

import (
	"maps"
	"slices"
	"sync"
)

// maxNews is the number of names above which a whole survey costs little more.
const maxNews = 256

// news gathers what has changed since the last refresh.
type news struct {
	mu       sync.Mutex
	names    map[string]bool
	anything bool
}

// changed has the replica look again at the devices and routes of some names, or with none at everything.
func (r *replica) changed(names ...string) {
	r.news.add(names)
	r.stale.Raise()
}

func (n *news) add(names []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.anything = n.anything || len(names) == 0 || len(n.names)+len(names) > maxNews; n.anything {
		return
	}
	if n.names == nil {
		n.names = map[string]bool{}
	}
	for _, name := range names {
		n.names[name] = true
	}
}

// take returns no names unless all that has changed is about them.
func (n *news) take() (names []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.anything {
		names = slices.Collect(maps.Keys(n.names))
	}
	n.names, n.anything = nil, false
	return names
}
