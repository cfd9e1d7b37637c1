package forward

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/coredns-ts/coredns-ts/internal/forward/admit"
	"github.com/coredns-ts/coredns-ts/internal/forward/watch"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

func newClient(config *rest.Config, metrics prometheus.Registerer) (corev1client.CoreV1Interface, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.QPS = -1 // Each writer paces itself.
	failures := promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Name: "api_failures_total", Help: "Requests to the API server that failed. While they do, routes and Pods may be out of date.",
	})
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return countFailures{next, failures} })
	return corev1client.NewForConfig(config)
}

type countFailures struct {
	next     http.RoundTripper
	failures prometheus.Counter
}

func (c countFailures) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusBadRequest {
		c.failures.Inc()
	}
	return response, err
}

func (r *replica) startWatches(ctx context.Context) {
	api, namespace, ours := r.api.RESTClient(), r.config.Pod.Namespace, gatewayroute.LabelGateway+"="+r.config.Gateway
	pods := watch.Start(ctx, api, watch.Query{Resource: "pods"}, admit.TrimPod, func(before, after *admit.Pod) {
		r.gate.Pods.Update(before, after)
		r.doubted.Raise()
	})
	routes := watch.Start(ctx, api, watch.Query{Resource: "services", Namespace: namespace, Labels: ours}, admit.TrimService, func(before, after *admit.Route) {
		if after != nil && after.Err != nil {
			r.config.Log.Error("A route cannot be read, and admits nobody", "error", after.Err)
		}
		if r.gate.Routes.Update(before, after); before == nil {
			r.changed(after.Target)
		} else {
			r.changed()
		}
		r.doubted.Raise()
	})
	notices := watch.Start(ctx, api, watch.Query{Resource: "configmaps", Namespace: namespace, Labels: ours}, r.readNotice, r.updateNotice)
	r.synced = func() bool { return pods() && routes() && notices() }
}

// A notice is what the replica keeps of one of its gateway's ConfigMaps.
type notice struct {
	metav1.ObjectMeta
	search        gatewayroute.Search
	searchVersion string
	// report is the head of a replica's.
	report gatewayroute.Report
	// own is set for this replica's report.
	own *corev1.ConfigMap
}

type notices struct {
	mu     sync.Mutex
	byName map[string]*notice
}

func (r *replica) readNotice(cm *corev1.ConfigMap) *notice {
	n := &notice{ObjectMeta: watch.Identity(cm.ObjectMeta)}
	var err error
	if cm.Name == gatewayroute.SearchName(r.config.Gateway) {
		n.search, n.searchVersion, err = gatewayroute.ReadSearch(cm)
	} else if n.report, err = gatewayroute.ReadHead(cm); cm.Name == gatewayroute.ReportName(r.config.Pod.Name) {
		n.own = cm
	}
	if err != nil {
		r.config.Log.Error("A ConfigMap cannot be read, and counts as empty", "error", err)
	}
	return n
}

func (r *replica) updateNotice(before, after *notice) {
	name := cmp.Or(before, after).Name
	if name == gatewayroute.ReportName(r.config.Pod.Name) {
		r.reports.Observe(cmp.Or(after, &notice{}).own)
	}
	r.notices.mu.Lock()
	defer r.notices.mu.Unlock()
	if r.notices.byName == nil {
		r.notices.byName = map[string]*notice{}
	}
	if r.notices.byName[name] = after; after == nil {
		delete(r.notices.byName, name)
	}
	// Most changes are to a report's routes, and a survey looks at every route.
	if before == nil || after == nil || before.searchVersion != after.searchVersion || !reflect.DeepEqual(before.report, after.report) {
		r.changed()
	}
}

// notice returns an empty one for a ConfigMap that does not exist.
func (r *replica) notice(name string) *notice {
	r.notices.mu.Lock()
	defer r.notices.mu.Unlock()
	return cmp.Or(r.notices.byName[name], &notice{})
}

// siblingInTouch reports whether another replica is ready, and reports no problem.
func (r *replica) siblingInTouch() bool {
	r.notices.mu.Lock()
	defer r.notices.mu.Unlock()
	for name, n := range r.notices.byName {
		pod := r.gate.Pods.Get(n.Namespace, strings.TrimSuffix(name, gatewayroute.ReportName("")))
		if pod != nil && pod.Name != r.config.Pod.Name && pod.Ready && pod.UID == n.report.PodUID && n.report.Problem == nil {
			return true
		}
	}
	return false
}
