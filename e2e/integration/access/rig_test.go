package access_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/e2e/harness/apiserver"
	"github.com/coredns-ts/coredns-ts/e2e/harness/must"
	"github.com/coredns-ts/coredns-ts/e2e/harness/wait"
	"github.com/coredns-ts/coredns-ts/internal/controller/access/plan"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// A rig is one gateway of two replicas, on a tailnet of its own.
type rig struct {
	*testing.T
	name, domain string
	pods         []*corev1.Pod
	// devices has the tags of each full name, and states the targets that are not simply online or missing.
	devices map[string][]string
	states  map[string]gatewayroute.TargetState
	// silent replicas do not update their reports.
	silent map[int]bool
}

func newRig(t *testing.T, name string) *rig {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			log := operator.Log()
			t.Logf("The end of the operator's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
	r := &rig{T: t, name: name, domain: name + ".ts.net",
		devices: map[string][]string{}, states: map[string]gatewayroute.TargetState{}, silent: map[int]bool{}}
	r.setGateway("")
	for i := range 2 {
		pod := &corev1.Pod{ObjectMeta: r.meta(fmt.Sprintf("%s-%d", gatewayroute.SetName(name), i))}
		pod.Spec.Containers = []corev1.Container{{Name: "gateway", Image: "gateway"}}
		must.Succeed(t, server.Client.Create(t.Context(), pod))
		must.Succeed(t, server.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: r.meta(gatewayroute.ReportName(pod.Name))}))
		r.pods = append(r.pods, pod)
		r.setReady(i, corev1.ConditionTrue)
	}
	return r
}

func (r *rig) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: apiserver.Namespace, Name: name, Labels: map[string]string{gatewayroute.LabelGateway: r.name}}
}

func (r *rig) setGateway(spec string) {
	server.Apply(r, fmt.Sprintf("{apiVersion: coredns-ts.github.io/v1alpha1, kind: TailnetGateway, metadata: {name: %s}, spec: {%s}}", r.name, spec))
}

func (r *rig) setReady(replica int, ready corev1.ConditionStatus) {
	pod := r.pods[replica]
	pod.Status.PodIPs = []corev1.PodIP{{IP: fmt.Sprintf("10.244.0.%d", replica+1)}, {IP: fmt.Sprintf("fd00:10:244::%d", replica+1)}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	must.Succeed(r, server.Client.Status().Update(r.Context(), pod))
}

// full completes a short name.
func (r *rig) full(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return name + "." + r.domain
}

func (r *rig) join(name string, tags ...string) { r.devices[r.full(name)] = tags }

// report has each replica say what a real one would, if that is news.
func (r *rig) report() {
	report := gatewayroute.Report{Domain: r.domain, Routes: map[string]gatewayroute.RouteStatus{}}
	for _, svc := range r.services() {
		route, err := gatewayroute.Read(&svc)
		must.Succeed(r, err)
		state := gatewayroute.TargetNotFound
		if _, exists := r.devices[route.Name]; exists || strings.HasPrefix(route.Name, "*") {
			state = gatewayroute.TargetOnline
		}
		report.Routes[svc.Name] = gatewayroute.RouteStatus{Version: gatewayroute.Version(&svc), Target: cmp.Or(r.states[route.Name], state)}
	}
	if cm := (&corev1.ConfigMap{}); r.get(gatewayroute.SearchName(r.name), cm) == nil {
		search, version, err := gatewayroute.ReadSearch(cm)
		must.Succeed(r, err)
		if report.Search = version; !search.ReadsChanges {
			r.Error("the operator does not say that it reads a report's changes")
		}
		for _, name := range slices.Sorted(maps.Keys(r.devices)) {
			if device := (gatewayroute.Device{Name: name, Tags: r.devices[name]}); search.Finds(device, r.domain) {
				report.Devices = append(report.Devices, device)
			}
		}
	}
	for i, pod := range r.pods {
		report.PodUID = pod.UID
		cm := &corev1.ConfigMap{}
		must.Succeed(r, r.get(gatewayroute.ReportName(pod.Name), cm))
		var reader gatewayroute.Reader
		stored, _ := reader.Read(cm)
		if changes := stored.ChangesTo(report); !r.silent[i] && (changes.Len() > 0 || !stored.SameHead(report)) {
			values, err := reader.Patch(report, changes, true)
			must.Succeed(r, err)
			if values[gatewayroute.KeyReport] == nil {
				values[gatewayroute.KeyReport] = cm.BinaryData[gatewayroute.KeyReport]
			}
			cm.BinaryData = values
			must.Succeed(r, server.Client.Update(r.Context(), cm))
		}
	}
}

func (r *rig) get(name string, obj client.Object) error {
	return server.Client.Get(r.Context(), client.ObjectKey{Namespace: apiserver.Namespace, Name: name}, obj)
}

func (r *rig) services() []corev1.Service {
	var list corev1.ServiceList
	must.Succeed(r, server.Client.List(r.Context(), &list, client.InNamespace(apiserver.Namespace), client.MatchingLabels{gatewayroute.LabelGateway: r.name}))
	return list.Items
}

func (r *rig) serviceName(name string) string { return plan.ServiceName(r.name, r.full(name)) }

func (r *rig) service(name string) *corev1.Service {
	r.Helper()
	svc := &corev1.Service{}
	must.Succeed(r, r.get(r.serviceName(name), svc))
	return svc
}

// setAccess applies the access that is named after the gateway, and its namespace.
func (r *rig) setAccess(namespace, spec string) {
	r.Helper()
	if namespace != apiserver.Namespace {
		must.Succeed(r, client.IgnoreAlreadyExists(server.Client.Create(r.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})))
	}
	server.Apply(r, fmt.Sprintf("{apiVersion: coredns-ts.github.io/v1alpha1, kind: TailnetAccess, metadata: {name: %s, namespace: %s}, spec: {gateway: %[1]s, %[3]s}}", r.name, namespace, spec))
}

func (r *rig) access(namespace string) *v1alpha1.TailnetAccess {
	access := &v1alpha1.TailnetAccess{}
	must.Succeed(r, server.Client.Get(r.Context(), client.ObjectKey{Namespace: namespace, Name: r.name}, access))
	return access
}

// summary is an access's status in a line, such as "False NotFound 2: dbb NotFound".
func (r *rig) summary(namespace string) string {
	access := r.access(namespace)
	ready := meta.FindStatusCondition(access.Status.Conditions, v1alpha1.Ready)
	if access.Status.ObservedGeneration != access.Generation || ready.ObservedGeneration != access.Generation {
		return "not observed"
	}
	parts := []string{fmt.Sprintf("%s %s %d", ready.Status, ready.Reason, access.Status.Names)}
	for _, problem := range access.Status.Problems {
		parts = append(parts, fmt.Sprintf("%s %s", strings.TrimSuffix(problem.Name, "."+r.domain), problem.Reason))
	}
	return strings.Join(parts, ": ")
}

// await keeps the replicas reporting until get returns want.
func (r *rig) await(what, want string, get func() string) {
	r.Helper()
	wait.Equal(r, what, want, func() (string, error) {
		r.report()
		return get(), nil
	})
}

func (r *rig) awaitStatus(namespace, want string) {
	r.Helper()
	r.await("the status of the access in "+namespace, want, func() string { return r.summary(namespace) })
}

// awaitAdmitted waits until a name's route admits exactly the namespaces.
func (r *rig) awaitAdmitted(name, namespaces string) {
	r.Helper()
	r.await("the grants for "+name, namespaces, func() string {
		svc := &corev1.Service{}
		if err := r.get(r.serviceName(name), svc); err != nil {
			return err.Error()
		}
		route, err := gatewayroute.Read(svc)
		must.Succeed(r, err)
		var admitted []string
		for _, grant := range route.Grants {
			admitted = append(admitted, grant.Namespaces...)
		}
		return strings.Join(admitted, " ")
	})
}

// awaitAnswer waits until DNS gives an address, or else a response code.
func (r *rig) awaitAnswer(name, want string) {
	r.Helper()
	r.await("the answer for "+name, want, func() string {
		reply, err := resolver.Query(r.full(name), dns.TypeA)
		if err != nil {
			return err.Error()
		}
		if len(reply.Answer) != 1 {
			return dns.RcodeToString[reply.Rcode]
		}
		return reply.Answer[0].(*dns.A).A.String()
	})
}

func (r *rig) awaitEndpoints(name string, family corev1.IPFamily, want string) {
	r.Helper()
	r.await("the endpoints of "+name, want, func() string {
		slice := &discoveryv1.EndpointSlice{}
		if err := r.get(plan.SliceName(r.serviceName(name), family), slice); err != nil {
			return err.Error()
		}
		var addresses []string
		for _, endpoint := range slice.Endpoints {
			addresses = append(addresses, endpoint.Addresses...)
		}
		return strings.Join(addresses, " ")
	})
}

// settle waits until the operator has stopped writing.
func (r *rig) settle() {
	r.Helper()
	quiet := operator.AtRest(time.Second)
	wait.For(r, "the operator to rest", func() error {
		r.report()
		return quiet()
	})
}
