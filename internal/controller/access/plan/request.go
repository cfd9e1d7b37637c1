package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// A request is one access, in canonical form.
type request struct {
	access *v1alpha1.TailnetAccess
	// refusal, if set, is about the whole access, which then wants nothing.
	refusal   *v1alpha1.Problem
	grant     gatewayroute.Grant
	grantSize int
	ports     []Port
	search    gatewayroute.Search
	// wants are by name.
	wants map[string]*want
	// problems are about entries that yield no want.
	problems []v1alpha1.Problem
	// awaitsDomain counts the entries that cannot be understood yet.
	awaitsDomain int32
	// names counts the wants that are not implied. verdicts has those that are not simply served.
	names    int32
	verdicts map[*want]v1alpha1.Problem
}

// A want is one name for one access.
type want struct {
	*request
	name       string
	address    netip.Addr
	subdomains bool
	origin     origin
	// cause is the want that implies this one, or nil.
	cause *want

	// draft, and the rest, are set on admission.
	draft *draft
	// admitted is whether it has at least one of its ports.
	admitted bool
	// overLimit says why it got less than it asked for, and frozen that it must wait for it.
	overLimit string
	frozen    bool
}

type origin int

const (
	listed  origin = iota // by the access itself
	matched               // by a pattern or a tag
	implied               // by a wildcard, in whose domain another name has a route
)

func (p *planner) newRequest(access *v1alpha1.TailnetAccess) *request {
	r := &request{access: access, wants: map[string]*want{}, verdicts: map[*want]v1alpha1.Problem{}}
	if r.refusal = p.readGrant(r); r.refusal != nil {
		return r
	}
	r.readPorts()
	encoded, _ := json.Marshal(r.grant) // It holds only strings and numbers.
	r.grantSize = len(encoded)

	for _, text := range access.Spec.Hosts {
		if h, understood := p.parseHost(string(text)); h.pattern {
			p.addTerm(r, &r.search.Patterns, h.name)
		} else if w := p.list(r, h, understood); w != nil {
			w.subdomains = w.subdomains || h.subdomains
		}
	}
	for _, tag := range access.Spec.Tags.Strings() {
		p.addTerm(r, &r.search.Tags, tag)
	}
	for _, entry := range access.Spec.Addresses {
		h, understood := p.parseHost(entry.Name)
		address, err := netip.ParseAddr(strings.TrimSpace(entry.IP))
		if err != nil {
			r.note(h.name, v1alpha1.ReasonInvalidName, fmt.Sprintf("%q is not an IP address; correct it", entry.IP))
		} else if w := p.list(r, h, understood); w != nil && w.address.IsValid() && w.address != address.Unmap() {
			r.note(h.name, v1alpha1.ReasonInvalidName, "has two addresses, and the first counts; remove one")
		} else if w != nil {
			w.address = address.Unmap()
		}
	}
	return r
}

// list returns the want for a listed name, or nil if it can have none.
func (p *planner) list(r *request, h host, understood bool) *want {
	if !understood {
		r.awaitsDomain++
		return nil
	}
	if why := p.unfit(h.name); why != "" {
		r.note(h.name, v1alpha1.ReasonInvalidName, why)
		return nil
	}
	return r.add(h.name, listed)
}

func (r *request) add(name string, from origin) *want {
	if r.wants[name] == nil {
		r.wants[name] = &want{request: r, name: name, origin: from}
	}
	return r.wants[name]
}

func (r *request) key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.access.Namespace, Name: r.access.Name}
}

func (r *request) note(name, reason, message string) {
	r.problems = append(r.problems, v1alpha1.Problem{Name: name, Reason: reason, Message: message})
}

// readGrant finds who may connect, or why nobody may.
func (p *planner) readGrant(r *request) *v1alpha1.Problem {
	refuse := func(reason, format string, args ...any) *v1alpha1.Problem {
		return &v1alpha1.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	namespace, spec := r.access.Namespace, r.access.Spec
	if p.Gateway == nil {
		return refuse(v1alpha1.ReasonGatewayNotFound, "there is no TailnetGateway %q; set spec.gateway to one that exists, or ask the cluster's administrator to create it", p.Name)
	}
	if allowed := p.Gateway.Spec.NamespaceSelector; allowed != nil {
		selector, err := metav1.LabelSelectorAsSelector(allowed)
		own, known := p.Namespaces[namespace]
		switch {
		case err != nil:
			return refuse(v1alpha1.ReasonNamespaceNotAllowed, "the namespaceSelector of TailnetGateway %q is invalid (%v); ask the cluster's administrator to correct it", p.Name, err)
		case !known:
			return refuse(v1alpha1.ReasonProgressing, "waiting to see the namespace's labels")
		case !selector.Matches(own):
			return refuse(v1alpha1.ReasonNamespaceNotAllowed, "TailnetGateway %q serves only namespaces that match %s; "+
				"ask the cluster's administrator to grant the access from namespace %s, or to let this namespace write its own", p.Name, selector, p.Namespace)
		}
	}
	if _, err := metav1.LabelSelectorAsSelector(spec.PodSelector); err != nil {
		return refuse(v1alpha1.ReasonInvalidSpec, "correct spec.podSelector: %v", err)
	}
	r.grant = gatewayroute.Grant{Access: namespace + "/" + r.access.Name, Namespaces: []string{namespace}, Pods: spec.PodSelector}
	if spec.NamespaceSelector == nil {
		return nil
	}
	if namespace != p.Namespace {
		return refuse(v1alpha1.ReasonInvalidSpec, "only an access in namespace %s may set spec.namespaceSelector; remove it", p.Namespace)
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.NamespaceSelector)
	if err != nil {
		return refuse(v1alpha1.ReasonInvalidSpec, "correct spec.namespaceSelector: %v", err)
	}
	r.grant.Namespaces = slices.DeleteFunc(slices.Sorted(maps.Keys(p.Namespaces)), func(name string) bool { return !selector.Matches(p.Namespaces[name]) })
	return nil
}

var defaultPorts = []v1alpha1.Port{{Port: 80}, {Port: 443}}

func (r *request) readPorts() {
	ports := r.access.Spec.Ports
	if len(ports) == 0 {
		ports = defaultPorts
	}
	names := map[portKey]string{}
	for _, port := range ports {
		protocol := cmp.Or(corev1.Protocol(strings.ToUpper(strings.TrimSpace(port.Protocol))), corev1.ProtocolTCP)
		last := max(port.Port, port.EndPort)
		r.grant.Ports = append(r.grant.Ports, gatewayroute.PortRange{Protocol: protocol, First: port.Port, Last: last})
		name := strings.ToLower(strings.TrimSpace(port.Name))
		if len(validation.IsDNS1123Label(name)) > 0 {
			name = "" // The API server would refuse every update of a Service that others share.
		}
		for number := port.Port; number <= last; number, name = number+1, "" {
			key := portKey{protocol, number}
			names[key] = cmp.Or(names[key], name)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(names), portKey.compare) {
		r.ports = append(r.ports, Port{portKey: key, Name: names[key]})
	}
}

// wantsOf returns the wants of older accesses first, and listed names before matched ones.
func wantsOf(requests []*request, of func(*request) []*want) []*want {
	var wants []*want
	for _, r := range requests {
		wants = append(wants, slices.SortedFunc(slices.Values(of(r)), func(a, b *want) int {
			return cmp.Or(cmp.Compare(a.origin, b.origin), cmp.Compare(a.name, b.name))
		})...)
	}
	return wants
}
