package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

const domain = "tail1234.ts.net"

// A world is an API server and a tailnet around the planner of gateway "default".
// Its Input has all but the Services and slices. Stored objects are never changed, only replaced.
type world struct {
	testing.TB
	Input
	services map[string]*corev1.Service
	slices   map[string]*discoveryv1.EndpointSlice
	// devices has the tags of each full name.
	devices map[string][]string
	states  map[string]gatewayroute.TargetState
	plan    Plan
	writes  int
	// The seen objects are those of the last plan.
	seenServices        map[string]*corev1.Service
	seenSlices          map[string]*discoveryv1.EndpointSlice
	wholePlans, amended int
	writesLag           bool
}

func newWorld(t testing.TB, devices ...string) *world {
	w := &world{
		TB: t, services: map[string]*corev1.Service{}, slices: map[string]*discoveryv1.EndpointSlice{},
		devices: map[string][]string{}, states: map[string]gatewayroute.TargetState{},
		Input: Input{
			Now: time.Unix(1_800_000_000, 0), Name: "default", Namespace: "tailscale", Limits: DefaultLimits,
			Gateway:  &v1alpha1.TailnetGateway{ObjectMeta: metav1.ObjectMeta{Name: "default", UID: "gateway"}},
			Reserved: []string{"cluster.local", "*.cluster.local", "login.example.com"}, Namespaces: map[string]labels.Set{},
		},
	}
	for i := range 2 {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i), UID: types.UID(fmt.Sprint("pod-", i))}}
		pod.Status.PodIPs = []corev1.PodIP{{IP: fmt.Sprint("10.244.0.", i+1)}}
		w.Replicas = append(w.Replicas, Replica{Pod: pod})
	}
	for _, name := range devices {
		w.devices[full(name)] = nil
	}
	return w
}

func full(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return name + "." + domain
}

func short(name string) string { return strings.TrimSuffix(name, "."+domain) }

// set creates or edits a namespace's one access. An empty spec deletes it.
func (w *world) set(namespace, spec string) {
	access := &v1alpha1.TailnetAccess{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "a", CreationTimestamp: metav1.NewTime(w.Now)}}
	if i := slices.IndexFunc(w.Accesses, func(a *v1alpha1.TailnetAccess) bool { return a.Namespace == namespace }); i >= 0 {
		access.ObjectMeta = w.Accesses[i].ObjectMeta
		w.Accesses = slices.Delete(w.Accesses, i, i+1)
	}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &access.Spec); err != nil {
		w.Fatal(err)
	}
	if spec != "" {
		w.Accesses = append(w.Accesses, access)
	}
	w.Namespaces[namespace] = labels.Set{corev1.LabelMetadataName: namespace}
	w.Now = w.Now.Add(time.Second)
}

// report has a replica say what a real one would.
func (w *world) report(replica int) {
	report := gatewayroute.Report{PodUID: w.Replicas[replica].Pod.UID, Domain: domain, Routes: map[string]gatewayroute.RouteStatus{}}
	for _, svc := range w.services {
		route, _ := gatewayroute.Read(svc)
		status := gatewayroute.RouteStatus{Version: gatewayroute.Version(svc), Target: gatewayroute.TargetNotFound, Addresses: map[string]gatewayroute.TargetState{}}
		if _, exists := w.devices[route.Name]; exists || strings.HasPrefix(route.Name, "*") {
			status.Target = cmp.Or(w.states[route.Name], gatewayroute.TargetOnline)
		}
		for _, grant := range route.Grants {
			status.Addresses[grant.Address.String()] = cmp.Or(w.states[grant.Address.String()], gatewayroute.TargetOnline)
		}
		report.Routes[svc.Name] = status
	}
	if w.Search != nil {
		var search gatewayroute.Search
		search, report.Search, _ = gatewayroute.ReadSearch(w.Search)
		for _, name := range slices.Sorted(maps.Keys(w.devices)) {
			if device := (gatewayroute.Device{Name: name, Tags: w.devices[name]}); search.Finds(device, domain) {
				report.Devices = append(report.Devices, device)
			}
		}
	}
	if last := w.Replicas[replica].Report; last.SameHead(report) && replica == 0 { // The other always writes it whole.
		report = last.With(last.ChangesTo(report))
	}
	w.Replicas[replica].Report = report
}

// input shares nothing that the world changes in place.
func (w *world) input(services map[string]*corev1.Service) Input {
	in := w.Input
	in.Namespaces, in.Replicas = maps.Clone(in.Namespaces), slices.Clone(in.Replicas)
	in.Services, in.Slices = slices.Collect(maps.Values(services)), slices.Collect(maps.Values(w.slices))
	return in
}

// replan plans from a view of the Services.
func (w *world) replan(services map[string]*corev1.Service) {
	w.plan = w.amend(w.input(services), services)
	if w.Ledger = w.plan.Ledger; w.plan.Search != nil {
		w.Search = w.plan.Search
		w.writes++
	}
}

// A write replaces before by after. Either may be nil.
type write struct {
	name          string
	before, after *corev1.Service
	sent          time.Time
}

// prepare returns what the writer of one Service would send, if anything.
func (w *world) prepare(name string, cached *corev1.Service) (write, bool) {
	live := cmp.Or(cached, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: name}})
	next, _ := w.plan.Routes[name].Service(live, w.Now)
	return write{name, cached, next, w.Now}, next != cached && (next == nil || !SameService(live, next))
}

// commit is the API server. It hands out the lowest free ClusterIP, which is the worst that it could do.
func (w *world) commit(wr write) {
	if w.services[wr.name] != wr.before {
		return // a conflict
	}
	w.writes++
	if wr.after == nil {
		delete(w.services, wr.name)
		delete(w.slices, wr.name)
		return
	}
	if wr.before == nil {
		wr.after.CreationTimestamp, wr.after.UID = metav1.NewTime(w.Now), types.UID(fmt.Sprint(w.writes))
		wr.after.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
		if len(w.services) < 100 {
			used := map[string]bool{}
			for _, svc := range w.services {
				used[svc.Spec.ClusterIP] = true
			}
			for i := 1; wr.after.Spec.ClusterIP == "" || used[wr.after.Spec.ClusterIP]; i++ {
				wr.after.Spec.ClusterIP = fmt.Sprint("10.96.0.", i)
			}
		}
	}
	names := map[string]bool{}
	for _, port := range wr.after.Spec.Ports {
		if names[port.Name] {
			w.Fatalf("Service %s has two ports called %s", wr.name, port.Name)
		}
		names[port.Name] = true
	}
	wr.after.ResourceVersion = fmt.Sprint(w.writes)
	w.services[wr.name] = wr.after
}

// step makes one plan and all its writes, with no new report.
func (w *world) step() {
	w.replan(w.services)
	var pods []*corev1.Pod
	for _, replica := range w.Replicas {
		pods = append(pods, replica.Pod)
	}
	for _, name := range slices.Sorted(maps.Keys(w.plan.Routes)) {
		if wr, differs := w.prepare(name, w.services[name]); differs {
			w.commit(wr)
		}
		if svc := w.services[name]; svc != nil {
			live := cmp.Or(w.slices[name], &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: SliceName(name, corev1.IPv4Protocol)}})
			if next := Slice(live, svc, corev1.IPv4Protocol, pods); !SameSlice(live, next) {
				w.slices[name] = next
				w.writes++
			}
		}
	}
}

// settle runs until nothing more is written, and returns how much was.
func (w *world) settle() int {
	w.Helper()
	start := w.writes
	for range 10 {
		before := w.writes
		for i := range w.Replicas {
			w.report(i)
		}
		if w.step(); w.writes == before {
			return w.writes - start
		}
	}
	w.Fatal("the writes do not end")
	return 0
}

func (w *world) pass(d time.Duration) {
	w.Now = w.Now.Add(d)
	w.settle()
}

func (w *world) service(name string) *corev1.Service {
	return w.services[ServiceName(w.Input.Name, full(name))]
}

// routes describes each stored route that has grants, as "db: a b".
func (w *world) routes() string {
	var lines []string
	for _, svc := range w.services {
		if route, _ := gatewayroute.Read(svc); len(route.Grants) > 0 {
			words := []string{short(route.Name) + ":"}
			for _, grant := range route.Grants {
				word := strings.Join(grant.Namespaces, "+")
				if grant.Address.IsValid() {
					word += "@" + grant.Address.String()
				}
				words = append(words, word)
			}
			lines = append(lines, strings.Join(words, " "))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

// status describes a namespace's access, as "false NotFound 2: dbb NotFound".
func (w *world) status(namespace string) string {
	s := w.plan.Statuses[types.NamespacedName{Namespace: namespace, Name: "a"}]
	parts := []string{fmt.Sprint(s.Ready, " ", s.Reason, " ", s.Names)}
	for _, problem := range s.Problems {
		parts = append(parts, short(problem.Name)+" "+problem.Reason)
	}
	return strings.Join(parts, ": ")
}

func (w *world) expect(what, got, want string) {
	w.Helper()
	if got != want {
		w.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}
