// Package report writes a replica's Report when it changes, and no more often than is of use.
package report

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/coredns-ts/coredns-ts/internal/forward/cores"
	"github.com/coredns-ts/coredns-ts/internal/forward/watch"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

const writeTimeout = 10 * time.Second

// A Writer keeps the latest Report in a ConfigMap.
type Writer struct {
	configMaps corev1client.ConfigMapInterface
	name       string
	log        *slog.Logger
	wake       watch.Signal
	// writes paces urgent changes, and flaps those that only say that a target went on or off line.
	writes, flaps *rate.Limiter
	history       history

	mu      sync.Mutex
	wanted  *gatewayroute.Report
	inParts bool
	// stored is nil while there is no ConfigMap.
	stored *gatewayroute.Report
	// version is the resource version at which reader found stored.
	version string
	reader  gatewayroute.Reader
}

// NewWriter returns a Writer for the ConfigMap of a Pod.
func NewWriter(configMaps corev1client.ConfigMapInterface, pod string, log *slog.Logger) *Writer {
	return &Writer{
		configMaps: configMaps, name: gatewayroute.ReportName(pod), log: log, wake: watch.NewSignal(), history: history{},
		writes: rate.NewLimiter(1, 20), flaps: rate.NewLimiter(rate.Every(30*time.Second), 6),
	}
}

// Set never blocks. The caller must not change the report afterwards. inParts is the Search's ReadsChanges.
func (w *Writer) Set(report gatewayroute.Report, inParts bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted, w.inParts = &report, inParts
	w.wake.Raise()
}

// Observe takes the ConfigMap as the watch shows it, which is nil if there is none.
func (w *Writer) Observe(cm *corev1.ConfigMap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case cm == nil:
		w.stored, w.version = nil, ""
	case cm.ResourceVersion == w.version: // The echo of a write.
		return
	default:
		stored, _ := w.reader.Read(cm) // What cannot be read is written anew.
		w.stored, w.version = &stored, cm.ResourceVersion
	}
	w.wake.Raise()
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	w.wake.Loop(ctx, 50*time.Millisecond, 2*time.Second, func() {
		if err := w.write(ctx, time.Now()); err != nil && ctx.Err() == nil {
			w.log.Error("Cannot write the report; serving on, and trying again", "configMap", w.name, "error", err)
			watch.Sleep(ctx, 2*time.Second)
		}
	})
}

// write stores the wanted report, if it is due.
func (w *Writer) write(ctx context.Context, now time.Time) (err error) {
	w.mu.Lock()
	stored, wanted, inParts, reader, version := w.stored, w.wanted, w.inParts, w.reader, w.version
	w.mu.Unlock()
	if wanted == nil || stored == nil || stored == wanted {
		return nil
	}
	var (
		changes gatewayroute.Changes
		kind    change
		values  map[string][]byte
	)
	cores.WithExtra(func() {
		changes = stored.ChangesTo(*wanted)
		if kind = w.history.judge(*stored, *wanted, changes); kind == flap && w.flaps.AllowN(now, 1) || kind == urgent && w.writes.AllowN(now, 1) {
			values, err = reader.Patch(*wanted, changes, inParts)
		}
	})
	if err != nil || kind != same && values == nil {
		return err
	}
	if values != nil {
		if version, err = w.send(ctx, values); err != nil {
			return err
		}
		w.history.note(*stored, changes)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// Changes that met another base count for nothing, and the next pass sees that in stored.
	if w.version == version && (values[gatewayroute.KeyReport] != nil || w.reader.SameBase(reader)) {
		w.stored = wanted // The next report may come from this one by With, which makes comparing them quick.
	}
	return nil
}

func (w *Writer) send(ctx context.Context, values map[string][]byte) (version string, err error) {
	patch, err := json.Marshal(map[string]map[string][]byte{"binaryData": values})
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	cm, err := w.configMaps.Patch(ctx, w.name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return "", err
	}
	w.Observe(cm)
	return cm.ResourceVersion, nil
}
