package proxy

import "github.com/coredns-ts/coredns-ts/internal/forward/quota"

// A window is the buffer that the tailnet's stack has for one direction of a
// connection. It grows as data moves, for as long as its namespace has memory to
// spare. While it may hold data it is charged in full, with a copy buffer.
type window struct {
	memory *quota.Quota
	owner  string
	resize func(size int)

	// most may fall as other windows grow.
	most func() int

	least, size int
	charged     int
	// moved counts bytes since the size last changed.
	moved int
}

func (c *session) newWindow(least int, most func() int, resize func(int)) *window {
	return &window{memory: c.server.memory, owner: c.owner, resize: resize, least: least, most: most, size: least}
}

// reserve charges for the window before n bytes pass. It reports false if even the least is too much.
func (w *window) reserve(n int) bool {
	// Only a peer that reads makes room for more than the window holds.
	ok := w.moved > w.size && w.charge(min(8*w.size, w.most())) || w.charge(w.size) || w.charge(w.least)
	w.moved += n
	return ok
}

func (w *window) charge(size int) bool {
	take := w.memory.Take
	if size > w.least {
		take = w.memory.TakeSpare
	}
	if more := size + bufferSize - w.charged; more > 0 {
		if !take(w.owner, more) {
			return false
		}
		w.charged += more
	}
	if size != w.size {
		w.size, w.moved = size, 0
		w.resize(size)
	}
	return true
}

func (w *window) grown() bool { return w.size > w.least }

// release ends the charge for a window that is empty.
func (w *window) release() {
	if w.charged > 0 {
		w.memory.Return(w.owner, w.charged)
		w.charged = 0
	}
}

// shrinkIf returns the window to its least size, if what it holds fits that.
func (w *window) shrinkIf(fits func() bool) {
	if w.resize(w.least); fits() {
		w.size, w.moved = w.least, 0
		w.release()
	} else {
		w.resize(w.size)
	}
}
