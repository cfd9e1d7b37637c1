package report

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// oneConfigMap takes merge patches of its binary data.
type oneConfigMap struct {
	corev1client.ConfigMapInterface
	data   map[string][]byte
	writes int
}

func (c *oneConfigMap) Patch(_ context.Context, _ string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string) (*corev1.ConfigMap, error) {
	c.writes++
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: fmt.Sprint(c.writes)}, BinaryData: maps.Clone(c.data)}
	err := json.Unmarshal(patch, cm)
	c.data = cm.BinaryData
	return cm, err
}

func TestOnlyFlappingWaits(t *testing.T) {
	api, empty := &oneConfigMap{}, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "0"}}
	w, now := NewWriter(api, "pod", nil), time.Now()
	set := func(state gatewayroute.TargetState, edits ...func(*gatewayroute.Report)) bool {
		report := gatewayroute.Report{PodUID: "1", Routes: map[string]gatewayroute.RouteStatus{"db": {Version: "1", Target: state}}}
		for _, edit := range edits {
			edit(&report)
		}
		w.Set(report, true)
		now = now.Add(time.Second)
		before := api.writes
		if err := w.write(t.Context(), now); err != nil {
			t.Fatal(err)
		}
		return api.writes > before
	}
	const online, offline = gatewayroute.TargetOnline, gatewayroute.TargetOffline

	if set(online) {
		t.Error("it writes before the ConfigMap exists")
	}
	w.Observe(empty)
	if !set(online) || set(online) {
		t.Error("it does not write the first report, and that alone")
	}
	writes := 0
	for range 300 {
		for _, state := range []gatewayroute.TargetState{offline, online} {
			if set(state) {
				writes++
			}
		}
	}
	if writes < 20 || writes > 26 {
		t.Errorf("ten minutes of flapping took %d writes, want one each 30 s after the first 6", writes)
	}

	w.flaps.SetBurst(0)
	for what, edit := range map[string]func(*gatewayroute.Report){
		"a device":  func(r *gatewayroute.Report) { r.Devices = []gatewayroute.Device{{Name: "a"}} },
		"a problem": func(r *gatewayroute.Report) { r.Problem = &gatewayroute.Problem{} },
		"a search":  func(r *gatewayroute.Report) { r.Search = "2" },
		"a route":   func(r *gatewayroute.Report) { r.Routes["web"] = gatewayroute.RouteStatus{} },
		"a version": func(r *gatewayroute.Report) { r.Routes["db"] = gatewayroute.RouteStatus{Version: "2", Target: online} },
	} {
		if !set(online, edit) || !set(online) {
			t.Errorf("%s has to wait", what)
		}
	}
	if !set(gatewayroute.TargetNotFound) || !set(offline) || !set(online) {
		t.Error("a device that registers again has to wait")
	}
	if set(offline) {
		t.Error("its flapping does not")
	}
	if w.Observe(empty); !set(online) {
		t.Error("an emptied ConfigMap is not filled again")
	}
}

func large(routes int) gatewayroute.Report {
	report := gatewayroute.Report{PodUID: "1", Routes: map[string]gatewayroute.RouteStatus{}}
	for i := range routes {
		report.Routes[fmt.Sprint(i)] = gatewayroute.RouteStatus{Version: "1"}
	}
	return report
}

func TestTheStoredReportEndsAsTheWantedOne(t *testing.T) {
	for name, tc := range map[string]struct {
		inParts bool
		// unseen is what the ConfigMap comes to hold behind the Writer's back.
		unseen    *gatewayroute.Report
		wantParts bool
	}{
		"as a change":                     {inParts: true, wantParts: true},
		"whole for an older operator":     {},
		"after a write that got no reply": {inParts: true, unseen: &gatewayroute.Report{PodUID: "1", Problem: &gatewayroute.Problem{}}},
		"after an older report":           {inParts: true, unseen: new(large(99)), wantParts: true},
	} {
		api := &oneConfigMap{}
		w := NewWriter(api, "pod", nil)
		w.Observe(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "0"}})
		store := func(report gatewayroute.Report) {
			w.Set(report, tc.inParts)
			for range 2 {
				if err := w.write(t.Context(), time.Now()); err != nil {
					t.Fatal(err)
				}
			}
		}
		if store(large(100)); tc.unseen != nil {
			api.data[gatewayroute.KeyReport], _ = tc.unseen.Encode()
		}
		store(large(101))
		if got, err := gatewayroute.ReadReport(&corev1.ConfigMap{BinaryData: api.data}); err != nil || !reflect.DeepEqual(got, large(101)) {
			t.Errorf("%s: the report has %d routes and the problem %v (%v)", name, len(got.Routes), got.Problem, err)
		}
		if inParts := api.data[gatewayroute.KeyChanges] != nil; inParts != tc.wantParts {
			t.Errorf("%s: stored in parts: %v, want %v", name, inParts, tc.wantParts)
		}
	}
}
