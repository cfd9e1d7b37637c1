package report

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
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
		w.Set(report)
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
