package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/route"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

func TestWhatAnAccessGets(t *testing.T) {
	for _, tc := range []struct{ spec, routes, status string }{
		{`hosts: [db]`, "db: a", "true Served 1"},
		{`hosts: [" DB.", "db.Tail1234.ts.net.\r\n"], ports: [{port: 1, protocol: " tcp"}]`, "db: a", "true Served 1"},
		{`hosts: [db, dbb]`, "db: a, dbb: a", "false NotFound 2: dbb NotFound"},
		{`hosts: [asleep, stale]`, "asleep: a, stale: a", "true KeyExpired 2: stale KeyExpired: asleep Offline"},
		{`hosts: [nas, nas.tail9999.ts.net]`, "nas.tail9999.ts.net: a, nas: a", "false NotFound 2: nas NotFound"},
		{`hosts: ["build-*"]`, "build-1: a, build-2: a", "true Served 2"},
		{`hosts: ["*-2.tail1234.ts.net"]`, "build-2: a", "true Served 1"},
		{`hosts: ["n*"]`, "", "true NoMatch 0"},
		{`hosts: ["*.tail9999.ts.net"]`, "nas.tail9999.ts.net: a", "true Served 1"},
		{`hosts: ["*.tail1234.ts.net"]`, "asleep: a, build-1: a, build-2: a, db: a, stale: a", "true KeyExpired 5: stale KeyExpired: asleep Offline"},
		{`tags: [" Tag:Prod"]`, "db: a", "true Served 1"},
		{`hosts: ["*.db"]`, "db: a", "true Served 1"},
		{`hosts: [git.corp.internal]`, "git.corp.internal: a", "true Served 1"},
		{`hosts: ["*.corp.internal"]`, "*.corp.internal: a", "true Served 1"},
		{`addresses: [{name: Printer.lan, ip: " 192.168.1.9"}]`, "printer.lan: a@192.168.1.9", "true Served 1"},
		{`addresses: [{name: cam, ip: "fd7a:115c:a1e0:b1a:0:7:10.1.1.1"}]`, "cam: a@fd7a:115c:a1e0:b1a:0:7:a01:101", "true Served 1"},
		{`addresses: [{name: far.lan, ip: 10.9.9.9}]`, "far.lan: a@10.9.9.9", "false NoRoute 1: far.lan NoRoute"},
		{`addresses: [{name: x.lan, ip: ":::"}], hosts: [db]`, "db: a", "false InvalidName 1: x.lan InvalidName"},
		{`addresses: [{name: x.lan, ip: 10.0.0.1}, {name: x.lan, ip: 10.0.0.2}]`, "x.lan: a@10.0.0.1", "false InvalidName 1: x.lan InvalidName"},
		{`hosts: [db, kubernetes.default.svc.cluster.local]`, "db: a", "false InvalidName 1: kubernetes.default.svc.cluster.local InvalidName"},
		{`hosts: ["*.svc.cluster.local", "*.example.com"]`, "", "false InvalidName 0: *.example.com InvalidName: *.svc.cluster.local InvalidName"},
		{`addresses: [{name: login.example.com, ip: 10.0.0.1}]`, "", "false InvalidName 0: login.example.com InvalidName"},
		{`hosts: ["*.ts.net", tail1234.ts.net]`, "", "false InvalidName 0: *.ts.net InvalidName: tail1234.ts.net InvalidName"},
		{`hosts: [db], namespaceSelector: {}`, "", "false InvalidSpec 0"},
		{`hosts: [db], podSelector: {matchLabels: {"not a key": x}}`, "", "false InvalidSpec 0"},
	} {
		w := newWorld(t, "build-1", "build-2", "asleep", "stale", "nas.tail9999.ts.net", "git.corp.internal")
		w.devices[full("db")] = []string{"tag:prod"}
		w.states = map[string]gatewayroute.TargetState{
			full("asleep"): gatewayroute.TargetOffline, full("stale"): gatewayroute.TargetExpired, "10.9.9.9": gatewayroute.TargetNoRoute,
		}
		w.set("a", tc.spec)
		w.settle()
		w.expect("routes of "+tc.spec, w.routes(), tc.routes)
		w.expect("status of "+tc.spec, w.status("a"), tc.status)
	}
}

func TestNamespacesShareARouteAndKeepTheirOwnTerms(t *testing.T) {
	ports := func(svc *corev1.Service) (text string) {
		for _, port := range svc.Spec.Ports {
			text += fmt.Sprintf("%s=%d>%d ", port.Name, port.Port, port.TargetPort.IntVal)
		}
		return text
	}
	w := newWorld(t, "db")
	w.set("older", `hosts: [other]`)
	w.settle()
	w.set("a", `hosts: [db], ports: [{port: 5432, name: pg}]`)
	w.settle()
	w.set("older", `addresses: [{name: db, ip: 10.0.0.66}], ports: [{port: 1, name: pg}, {port: 2, name: tcp-1}, {port: 5432, name: mine}]`)
	w.settle()
	w.expect("routes", w.routes(), "db: older@10.0.0.66 a")
	w.expect("ports", ports(w.service("db")), "pg=5432>10002 tcp-1=1>10003 tcp-2=2>10004 ")

	w.set("older", "")
	w.set("a", `hosts: [db], ports: [{port: 5432, name: postgres}]`)
	w.settle()
	w.pass(Rest + time.Second)
	w.expect("ports", ports(w.service("db")), "postgres=5432>10002 ")
}

func TestWildcardsAreKeptWhole(t *testing.T) {
	w := newWorld(t, "web")
	w.set("wide", `hosts: ["*.corp.internal", "*.web"]`)
	w.settle()
	w.set("b", `hosts: [db.eu.corp.internal, a.web.tail1234.ts.net]`)
	w.settle()
	w.expect("routes", w.routes(), "*.corp.internal: wide, *.db.eu.corp.internal: wide, *.eu.corp.internal: wide, "+
		"a.web: b, db.eu.corp.internal: b wide, eu.corp.internal: wide, web: wide")
	w.expect("the wildcard's status", w.status("wide"), "true Served 2")
	w.expect("the other status", w.status("b"), "false NameHeld 2: a.web NameHeld: db.eu.corp.internal NotFound")
	for name, want := range map[string]string{"web": full("web") + " *." + full("web"), "*.corp.internal": " *.corp.internal", "a." + full("web"): " "} {
		exact, wildcard, _ := route.NamesOf(w.service(name))
		w.expect("records of "+name, exact+" "+wildcard, want)
	}
	w.set("b", "")
	w.settle()
	w.expect("routes", w.routes(), "*.corp.internal: wide, web: wide")
}

func TestANameStaysWithWhoeverHadItFirst(t *testing.T) {
	w := newWorld(t, "db", "git.corp.internal")
	carry := func(annotation, name string) {
		w.services["theirs"] = &corev1.Service{ObjectMeta: metav1.ObjectMeta{
			Name: "theirs", CreationTimestamp: metav1.NewTime(w.Now), Annotations: map[string]string{annotation: name},
		}}
	}
	w.set("a", `hosts: [db]`)
	w.settle()
	w.Now = w.Now.Add(time.Second)
	carry(contract.AnnotationMagicDNSName, full("db"))
	w.settle()
	w.expect("beside a younger Service", w.status("a"), "true Served 1")

	w.set("a", "")
	w.settle()
	w.set("a", `hosts: [db]`)
	w.settle()
	w.expect("made again within its rest", w.status("a"), "true Served 1")

	w.set("a", "")
	w.settle()
	w.pass(Rest + time.Second)
	w.set("a", `hosts: [db]`)
	w.settle()
	if first := route.Holder([]*corev1.Service{w.service("db"), w.services["theirs"]}, route.ClaimOf, func(*corev1.Service) bool { return true }); first.Name != "theirs" {
		t.Errorf("after its rest, %s is still first", first.Name)
	}

	carry(contract.AnnotationWildcardName, "corp.internal")
	w.set("a", `hosts: [db, git.corp.internal]`)
	w.settle()
	w.expect("under another gateway's wildcard", w.status("a"), "false NameHeld 2: git.corp.internal NameHeld")
	w.expect("the freed record", w.service("db").Annotations[contract.AnnotationMagicDNSName], full("db"))
}

func TestReadyWaitsForEveryStep(t *testing.T) {
	service := ServiceName("default", full("db"))
	for name, tc := range map[string]struct {
		fault func(*world)
		want  string
	}{
		"no Service": {func(w *world) { delete(w.services, service) }, "false Progressing 1"},
		"no slice":   {func(w *world) { delete(w.slices, service) }, "false Progressing 1"},
		"no endpoint": {func(w *world) {
			w.slices[service] = w.slices[service].DeepCopy()
			w.slices[service].Endpoints = nil
		}, "false Progressing 1"},
		"an unwritten one": {func(w *world) { w.set("a", `hosts: [db], ports: [{port: 22}]`) }, "false Progressing 1"},
		"an old version": {func(w *world) {
			w.Replicas[1].Report.Routes = map[string]gatewayroute.RouteStatus{service: {Version: "old"}}
		}, "false Progressing 1"},
		"an old report":   {func(w *world) { w.Replicas[1].Report.PodUID = "predecessor" }, "false Progressing 1"},
		"a refused slice": {func(w *world) { w.Refusals = map[string]string{service + "-ipv4": "no"} }, "false WriteRefused 1: db WriteRefused"},
		"no replica":      {func(w *world) { w.Replicas = nil }, "false GatewayNotReady 1"},
		"no gateway":      {func(w *world) { w.Gateway = nil }, "false GatewayNotFound 0"},
		"no reservation": {func(w *world) {
			w.set("a", `hosts: [db, web]`)
			w.Frozen, w.Refusals = true, map[string]string{gatewayroute.SearchName("default"): "no"}
		}, "false WriteRefused 2: web WriteRefused"},
	} {
		w := newWorld(t, "db")
		w.set("a", `hosts: [db]`)
		w.settle()
		tc.fault(w)
		w.replan(w.services)
		w.expect(name, w.status("a"), tc.want)
	}
}

func TestWithNoReportNothingIsDeleted(t *testing.T) {
	w := newWorld(t, "db", "build-1")
	w.devices[full("web")] = []string{"tag:prod"}
	w.set("a", `hosts: [db, "build-*"], tags: ["tag:prod"]`)
	w.settle()
	for i := range w.Replicas {
		w.Replicas[i].Report = gatewayroute.Report{PodUID: w.Replicas[i].Pod.UID, Problem: &gatewayroute.Problem{Message: "down"}}
	}
	before := w.writes
	w.Ledger, w.Now = Ledger{}, w.Now.Add(24*time.Hour)
	if w.step(); w.writes != before {
		t.Errorf("%d writes, leaving %s", w.writes-before, w.routes())
	}
	w.set("a", `hosts: [db], tags: ["tag:other"]`)
	w.step()
	w.expect("after an edit", w.routes(), "db: a")
}

func TestADeviceThatLeavesKeepsItsRouteForAWhile(t *testing.T) {
	w := newWorld(t)
	w.devices[full("db")], w.devices[full("web")] = []string{"tag:prod"}, []string{"tag:prod"}
	w.set("a", `tags: ["tag:prod"]`)
	w.settle()
	clear(w.devices)
	w.settle()
	if want := w.Now.Add(Grace); !w.plan.Again.Equal(want) {
		t.Errorf("the next plan is due at %v, want %v", w.plan.Again, want)
	}
	w.pass(Grace - time.Second)
	w.expect("within the grace", w.routes(), "db: a, web: a")
	w.devices[full("web")] = []string{"tag:other"}
	w.settle()
	w.expect("once another device has the name", w.routes(), "db: a")
	w.pass(time.Second)
	w.expect("after the grace", w.routes(), "")
	if w.pass(Rest + time.Second); len(w.services) > 0 {
		t.Errorf("%d Services are left after their rest", len(w.services))
	}
}

func TestLimitsRefuseOnlyWhatIsNew(t *testing.T) {
	w := newWorld(t, "d1", "d2", "d3", "d4", "d5", "d6")
	w.Limits = Limits{Gateway: Usage{Names: 5, Ports: 100}, Share: Usage{Names: 3, Ports: 8}}
	w.set("a", `hosts: [d2, d3]`)
	w.set("b", `hosts: [d5]`)
	w.settle()
	w.set("a", `hosts: [d1, d2, d3, d4]`)
	w.Ledger = Ledger{}
	w.settle()
	w.expect("past the share of names", w.status("a"), "false OverLimit 4: d4 OverLimit")
	w.set("b", `hosts: [d1, d4, d5, d6]`)
	w.settle()
	w.expect("past the gateway's names", w.status("b"), "false OverLimit 4: d6 OverLimit")
	w.set("a", `hosts: [d1, d2, d3], ports: [{port: 80}, {port: 443}, {port: 1, endPort: 3}]`)
	w.settle()
	w.expect("past the share of ports", w.status("a"), "false OverLimit 3: d1 OverLimit: d2 OverLimit: d3 OverLimit")
	w.expect("routes", w.routes(), "d1: a b, d2: a, d3: a, d4: b, d5: b")

	w.set("a", `hosts: [d1, d2, d3], ports: [{port: 22}, {port: 23}]`)
	w.settle()
	w.expect("while the old ports rest", w.status("a"), "false OverLimit 3: d3 OverLimit")
	w.pass(Rest + time.Second)
	w.expect("after their rest", w.status("a"), "true Served 3")
}

func TestOneNamespaceCannotFillASharedObject(t *testing.T) {
	w := newWorld(t, "db")
	w.set("greedy", `hosts: [db], podSelector: {matchExpressions: [{key: k, operator: In, values: [`+strings.Repeat("value,", 2000)+`]}]}`)
	w.set("many", `hosts: [`+strings.Repeat(`"x*",`, maxTermsShare)+`"y*"]`)
	w.set("modest", `hosts: ["d*"]`)
	w.settle()
	w.expect("a huge selector", w.status("greedy"), "false OverLimit 1: db OverLimit")
	w.expect("too many patterns", w.status("many"), "false OverLimit 0: y* OverLimit")
	w.expect("routes", w.routes(), "db: modest")
}

func TestARestoredServiceGivesUpAPortThatIsInUse(t *testing.T) {
	old, w := newWorld(t, "web"), newWorld(t, "db", "web")
	old.Now = old.Now.Add(time.Hour)
	old.set("b", `hosts: [web]`)
	old.settle()
	w.set("a", `hosts: [db]`)
	w.settle()
	w.services[old.service("web").Name] = old.service("web")
	w.set("b", `hosts: [web]`)
	w.settle()
	w.expect("listen ports", fmt.Sprint(w.service("db").Spec.Ports[0].TargetPort.IntVal, w.service("web").Spec.Ports[0].TargetPort.IntVal), "10000 10002")
}

func TestCostDoesNotGrowWithTheTailnet(t *testing.T) {
	for _, size := range []int{20, 2000} {
		w := newWorld(t)
		for i := range size {
			w.devices[full(fmt.Sprint("d", i))] = nil
		}
		w.set("a", `hosts: ["*"]`)
		first := w.settle()
		w.devices[full("one-more")] = nil
		more := w.settle()
		w.Ledger = Ledger{}
		// Each name takes a Service and a slice. The search takes two more.
		w.expect("writes at first, for one more and after a restart", fmt.Sprint(first, more, w.settle()), fmt.Sprint(2*size+2, 2, 0))
		w.expect("status", w.status("a"), fmt.Sprint("true Served ", size+1))
	}
}

func TestAPlanFromAStaleCacheKeepsTheBlockOfListenPorts(t *testing.T) {
	w := newWorld(t, "db", "web")
	w.set("a", `hosts: [db], ports: [{port: 80}]`)
	w.settle()
	reserving := w.Search
	w.Search = reserving.DeepCopy()
	w.Search.Data[keyReserved] = "10000"
	w.replan(w.services)
	w.Search = reserving
	w.set("b", `hosts: [web], ports: [{port: 80}]`)
	w.expect("writes for one more name", fmt.Sprint(w.settle()), "2")
}
