package forward_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/coredns-ts/coredns-ts/e2e/harness/must"
	"github.com/coredns-ts/coredns-ts/e2e/harness/wait"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

func TestReportsOnALargeTailnet(t *testing.T) {
	r := newRig(t)
	var laptops []string
	for i := range 2000 {
		laptops = append(laptops, fmt.Sprint("laptop-", i))
	}
	r.tailnet.AddStandIns(laptops)
	r.tailnet.AddStandIns([]string{"build-1"})
	r.tailnet.AddStandIns([]string{"db"}, "tag:db")
	g := r.startReplica()
	cm := &corev1.ConfigMap{ObjectMeta: r.meta(gatewayroute.SearchName(gatewayName))}
	r.create(cm)
	search := func(s gatewayroute.Search) {
		text, err := json.Marshal(s)
		must.Succeed(t, err)
		cm.Data = map[string]string{gatewayroute.KeySearch: string(text)}
		r.update(cm)
	}
	finds := func(names ...string) {
		t.Helper()
		_, version, err := gatewayroute.ReadSearch(cm)
		must.Succeed(t, err)
		var want []string
		for _, name := range names {
			want = append(want, r.tailnet.FQDN(name))
		}
		slices.Sort(want)
		wait.Equal(t, "the devices", want, func() (got []string, err error) {
			report, err := r.report(g)
			if err == nil && (report.Search != version || report.Domain != r.tailnet.Domain) {
				err = fmt.Errorf("the report is for search %q in domain %q", report.Search, report.Domain)
			}
			for _, device := range report.Devices {
				got = append(got, device.Name)
			}
			return got, err
		})
	}

	search(gatewayroute.Search{Patterns: []string{"build-*"}, Tags: []string{"tag:db"}})
	finds("build-1", "db")
	start := time.Now()
	r.tailnet.AddStandIns([]string{"build-2"})
	finds("build-1", "build-2", "db")
	t.Logf("A new device was reported after %v.", time.Since(start))
	r.tailnet.AddService("build-cache")
	must.Succeed(t, r.tailnet.Rename("build-1", "retired"))
	must.Succeed(t, r.tailnet.SetTags("db"))
	finds("build-2", "build-cache")

	search(gatewayroute.Search{Patterns: []string{"*"}})
	finds(append(laptops, "retired", "build-2", "build-cache", "db")...)

	t.Log("Devices with no route come and go at no cost.")
	rt := r.addRoute(r.tailnet.FQDN("laptop-0"))
	r.awaitState(g, rt, gatewayroute.TargetOnline)
	meter := server.Meter(r.account().User())
	wait.For(t, "the last write to be logged", meter.QuietFor(time.Second))
	meter = server.Meter(r.account().User())
	online := true
	flap := func(name string) {
		online = !online
		must.Succeed(t, r.tailnet.SetStandInOnline(name, online))
		time.Sleep(200 * time.Millisecond)
	}
	wait.Hold(t, 3*time.Second, "no writes", func() error { flap("laptop-1"); return meter.NoWrites() })

	t.Log("One with a route costs a few writes, and holds up no news.")
	start = time.Now()
	for range 24 {
		flap("laptop-0")
	}
	writes, err := meter.Writes()
	if most := 7 + int(time.Since(start)/(30*time.Second)); err != nil || len(writes) == 0 || len(writes) > most {
		t.Errorf("24 changes took %d writes, want 1 to %d: %v", len(writes), most, err)
	}
	r.awaitState(g, r.addRoute(r.tailnet.FQDN("db")), gatewayroute.TargetOnline)
}

func TestOneMoreDeviceIsReportedAsAChange(t *testing.T) {
	r := newRig(t)
	var names []string
	for i := range 200 {
		names = append(names, fmt.Sprint("build-", i))
		r.addRoute(r.tailnet.FQDN(names[i]))
	}
	r.tailnet.AddStandIns(names)
	r.create(&corev1.ConfigMap{ObjectMeta: r.meta(gatewayroute.SearchName(gatewayName)), Data: map[string]string{gatewayroute.KeySearch: `{"patterns":["build-*"]}`}})
	g := r.startReplica()
	counts := func(devices, online int) (base []byte) {
		t.Helper()
		cm := &corev1.ConfigMap{ObjectMeta: r.meta(gatewayroute.ReportName(g.pod.Name))}
		wait.Equal(t, "the devices, and the routes that are served and online", []int{devices, online}, func() ([]int, error) {
			if err := server.Client.Get(t.Context(), client.ObjectKeyFromObject(cm), cm); err != nil {
				return nil, err
			}
			report, err := gatewayroute.ReadReport(cm)
			maps.DeleteFunc(report.Routes, func(_ string, s gatewayroute.RouteStatus) bool {
				return s.Version == "" || s.Target != gatewayroute.TargetOnline
			})
			return []int{len(report.Devices), len(report.Routes)}, err
		})
		return bytes.Clone(cm.BinaryData[gatewayroute.KeyReport])
	}
	counts(200, 200)
	// A new search has the report written whole, so that no earlier changes count.
	r.update(&corev1.ConfigMap{ObjectMeta: r.meta(gatewayroute.SearchName(gatewayName)), Data: map[string]string{gatewayroute.KeySearch: `{"patterns":["build-1*"],"readsChanges":true}`}})
	base := counts(111, 200)

	r.tailnet.AddStandIns([]string{"build-1000", "laptop"})
	counts(112, 200)
	rt := r.addRoute(r.tailnet.FQDN("build-1000"))
	counts(112, 201)
	conn, err := net.Dial("tcp", g.at(rt, corev1.ProtocolTCP, rt.Ports[0].Number).String())
	if err != nil {
		t.Fatal("the new route is reported, but its port is closed:", err)
	}
	defer conn.Close()
	must.Succeed(t, r.tailnet.SetStandInOnline("build-1000", false))
	counts(112, 200)
	must.Succeed(t, r.tailnet.Rename("build-1000", "retired"))
	if !bytes.Equal(counts(111, 200), base) {
		t.Error("the report was written whole")
	}
}
