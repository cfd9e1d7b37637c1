package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// amend plans as the controller does. Wherever Amend gives a plan, it must be the one that Make gives.
func (w *world) amend(in Input, services map[string]*corev1.Service) Plan {
	want := Make(in)
	var touched []string
	in.Services, in.Slices = nil, nil
	for _, name := range sortedSet(slices.Concat(slices.Collect(maps.Keys(services)), slices.Collect(maps.Keys(w.slices)),
		slices.Collect(maps.Keys(w.seenServices)), slices.Collect(maps.Keys(w.seenSlices)))) {
		svc, slice := services[name], w.slices[name]
		if svc == w.seenServices[name] && slice == w.seenSlices[name] {
			continue
		}
		if name == "theirs" {
			in.Ledger.whole = nil // The controller plans all for a Service that is no route.
		}
		if touched = append(touched, name); svc != nil {
			in.Services = append(in.Services, svc)
		}
		if slice != nil {
			in.Slices = append(in.Slices, slice)
		}
	}
	w.seenServices, w.seenSlices = maps.Clone(services), maps.Clone(w.slices)
	got, ok := Amend(in, touched)
	if !ok {
		w.wholePlans++
		return want
	}
	w.amended += len(got.Scope)
	routes := maps.Clone(w.plan.Routes)
	for _, service := range got.Scope {
		delete(routes, service)
	}
	maps.Copy(routes, got.Routes)
	got.Routes = routes

	accounts := func(plan Plan) map[string]Usage {
		used := maps.Clone(plan.Ledger.whole.used)
		maps.DeleteFunc(used, func(_ string, u Usage) bool { return u == Usage{} })
		return used
	}
	for what, pair := range map[string][2]any{
		"routes": {want.Routes, got.Routes}, "statuses": {want.Statuses, got.Statuses}, "search": {want.Search, got.Search},
		"usage": {want.Used, got.Used}, "accounts": {accounts(want), accounts(got)}, "loans": {want.Ledger.loans, got.Ledger.loans},
		"taken ports": {want.Ledger.whole.pool.taken, got.Ledger.whole.pool.taken}, "next port": {want.Ledger.next, got.Ledger.next},
	} {
		options := []gocmp.Option{gocmp.Exporter(func(reflect.Type) bool { return true }), cmpopts.SortSlices(func(a, b loan) bool { return a.listen < b.listen })}
		if w.writesLag { // Who pays for a shared name can change with the plan after a new port, and so with its write.
			if options = append(options, cmpopts.IgnoreFields(Route{}, "Lane")); what == "accounts" {
				continue
			}
		}
		if !reflect.DeepEqual(pair[0], pair[1]) && !gocmp.Equal(pair[0], pair[1], options...) {
			w.Fatalf("an amendment of %v differs from a whole plan in its %s:\n%s", got.Scope, what, gocmp.Diff(pair[0], pair[1], options...))
		}
	}
	if !want.Again.IsZero() && (got.Again.IsZero() || got.Again.After(want.Again)) {
		w.Fatalf("an amendment is due again at %v, and a whole plan at %v", got.Again, want.Again)
	}
	return got
}

func TestAmendmentsAgreeWithWholePlans(t *testing.T) {
	amended := 0
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := &chaos{world: newWorld(t), Rand: rand.New(rand.NewPCG(seed, 1)), handedOut: map[string]handout{}, everHad: map[string]bool{}}
			if seed%4 == 0 {
				c.Limits.Share = Usage{Names: 4, Ports: 7}
			}
			for _, namespace := range []string{"a", "b", "c"} {
				c.set(namespace, cmp.Or(pick(c.Rand, "", "", "", `hosts: ["*.web", "*"]`, `hosts: [a.web.`+domain+`, db]`), c.randomSpec()))
			}
			for range 300 {
				c.churn()
			}
			amended += c.amended
		})
	}
	if amended < 2000 {
		t.Errorf("only %d routes were amended, which proves little", amended)
	}
}

// churn mostly changes devices, so that amendments follow one another.
func (c *chaos) churn() {
	device := full(pick(c.Rand, "db", "web", "build-1", "build-2", "build-3", "build-4"))
	switch c.IntN(24) {
	case 0:
		c.set(pick(c.Rand, "a", "b", "c"), c.randomSpec())
	case 1, 2, 3:
		tag := pick(c.Rand, "tag:prod", "tag:test")
		c.devices[device], c.everHad[device+tag] = []string{tag}, true
	case 4, 5:
		delete(c.devices, device)
	case 6:
		c.states[device] = pick(c.Rand, gatewayroute.TargetOnline, gatewayroute.TargetOffline)
	case 7:
		c.Now = c.Now.Add(pick(c.Rand, time.Second, 100*time.Second))
	case 8:
		c.tamper(ServiceName(c.Input.Name, device), device)
	case 9, 10, 11, 12, 13, 14, 15:
		c.report(c.IntN(2))
	default:
		c.step()
	}
}

func (c *chaos) tamper(service, device string) {
	svc := c.services[service].DeepCopy()
	if svc == nil {
		return
	}
	c.writes++
	c.services[service], svc.ResourceVersion = svc, fmt.Sprint(c.writes)
	switch c.IntN(7) {
	case 0:
		delete(c.services, service)
	case 1:
		delete(c.slices, service)
	case 2:
		svc.Annotations[pick(c.Rand, contract.AnnotationMagicDNSName, contract.AnnotationWildcardName)] = full("db")
	case 3:
		svc.Annotations[gatewayroute.AnnotationRoute] = pick(c.Rand, "", `{"name":"`+full("db")+`"}`)
	case 4:
		svc.Spec.Ports[0].TargetPort.IntVal = gatewayroute.FirstListenPort
	case 5:
		delete(c.services, "theirs")
	default:
		c.services["theirs"] = &corev1.Service{ObjectMeta: metav1.ObjectMeta{
			Name: "theirs", ResourceVersion: svc.ResourceVersion, Annotations: map[string]string{contract.AnnotationMagicDNSName: device},
		}}
	}
}

func manyDevices(t testing.TB, count int) *world {
	w := newWorld(t)
	for i := range count {
		w.devices[full(fmt.Sprint("d", i))] = nil
	}
	w.set("a", `hosts: ["*"]`)
	w.settle()
	return w
}

func TestADevicesLifeTakesNoWholePlan(t *testing.T) {
	w := manyDevices(t, 20)
	w.wholePlans = 0
	for _, step := range []struct {
		change func()
		status string
	}{
		{func() { w.devices[full("new")] = nil }, "true Served 21"},
		{func() { w.states[full("new")] = gatewayroute.TargetOffline }, "true Offline 21: new Offline"},
		{func() { delete(w.devices, full("new")) }, "true NotFound 21: new NotFound"},
	} {
		step.change()
		w.settle()
		w.expect("the status", w.status("a"), step.status)
	}
	w.expect("whole plans", fmt.Sprint(w.wholePlans), "0")
}

func BenchmarkPlanOf2000Devices(b *testing.B) {
	w := manyDevices(b, 2000)
	in := w.input(w.services)
	b.Run("whole", func(b *testing.B) {
		for b.Loop() {
			Make(in)
		}
	})
	b.Run("one device", func(b *testing.B) {
		svc := w.service("d0")
		in.Services, in.Slices = []*corev1.Service{svc}, []*discoveryv1.EndpointSlice{w.slices[svc.Name]}
		for b.Loop() {
			if _, ok := Amend(in, []string{svc.Name}); !ok {
				b.Fatal("it needs a whole plan")
			}
		}
	})
}
