package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// Status is what is true of one generation of an access.
type Status struct {
	UID                 types.UID
	Generation          int64
	Ready               bool
	Reason, Message     string
	Names, ProblemCount int32
	Problems            []v1alpha1.Problem
}

// gravity orders the reasons of problems. The first four are refusals.
var gravity = []string{
	v1alpha1.ReasonInvalidName, v1alpha1.ReasonOverLimit, v1alpha1.ReasonWriteRefused, v1alpha1.ReasonNameHeld,
	v1alpha1.ReasonNotFound, v1alpha1.ReasonNoRoute, v1alpha1.ReasonDNSFailed, v1alpha1.ReasonKeyExpired, v1alpha1.ReasonOffline,
}

// IsRefusal reports whether a reason says that an access got less than it asked for.
func IsRefusal(reason string) bool {
	return slices.Contains(gravity[:4], reason) || reason == v1alpha1.ReasonInvalidSpec ||
		reason == v1alpha1.ReasonNamespaceNotAllowed || reason == v1alpha1.ReasonGatewayNotFound
}

var targetMessages = map[string]string{
	v1alpha1.ReasonNotFound:   "the gateway does not see this name; check its spelling, and that the tailnet's policy lets the gateway's tags reach it",
	v1alpha1.ReasonNoRoute:    "nothing on the tailnet leads there; set spec.acceptRoutes on the gateway and approve the subnet route, or give the Tailscale Service a host",
	v1alpha1.ReasonDNSFailed:  "the tailnet's resolvers for this name do not answer; check them, and that the tailnet's policy lets the gateway reach their port 53",
	v1alpha1.ReasonKeyExpired: "the device's key has expired; log it in again, or turn its key expiry off",
	v1alpha1.ReasonOffline:    "the device is offline; connections fail until it is back",
}

// blocks reports whether a problem keeps an access from being Ready. A name that is
// offline still resolves, and a pattern does not promise that any one name works.
func blocks(reason string, from origin) bool {
	switch reason {
	case v1alpha1.ReasonOverLimit, v1alpha1.ReasonWriteRefused:
		return true
	case v1alpha1.ReasonOffline, v1alpha1.ReasonKeyExpired:
		return false
	}
	return from == listed
}

func (p *planner) statusOf(r *request) Status {
	s := Status{UID: r.access.UID, Generation: r.access.Generation, Names: r.awaitsDomain + r.names}
	if r.refusal != nil {
		s.Reason, s.Message = r.refusal.Reason, r.refusal.Message
		return s
	}
	grave, mild := slices.Clone(r.problems), []v1alpha1.Problem(nil)
	waiting := r.awaitsDomain > 0
	if r.searches() && slices.ContainsFunc(p.views, func(view gatewayroute.Report) bool { return view.Search != p.search.version }) {
		waiting = true
		if refusal := p.Refusals[gatewayroute.SearchName(p.Name)]; refusal != "" {
			grave = append(grave, v1alpha1.Problem{Name: "*", Reason: v1alpha1.ReasonWriteRefused, Message: writeRefused(refusal)})
		}
	}
	if r.searches() && slices.ContainsFunc(p.views, func(view gatewayroute.Report) bool { return view.DevicesOmitted > 0 }) {
		grave = append(grave, v1alpha1.Problem{Name: "*", Reason: v1alpha1.ReasonOverLimit, Message: fmt.Sprintf(
			"the patterns and tags of all the gateway's accesses match more than %d devices, so some may be missing here; narrow them, list exact names, or use another gateway",
			gatewayroute.MaxDevices)})
	}
	for w, problem := range r.verdicts {
		switch {
		case problem.Reason == v1alpha1.ReasonProgressing:
			waiting = true
		case blocks(problem.Reason, w.origin):
			grave = append(grave, problem)
		case w.origin != implied:
			mild = append(mild, problem)
		}
	}
	for _, problems := range [][]v1alpha1.Problem{grave, mild} {
		slices.SortFunc(problems, func(a, b v1alpha1.Problem) int {
			return cmp.Or(cmp.Compare(slices.Index(gravity, a.Reason), slices.Index(gravity, b.Reason)), cmp.Compare(a.Name, b.Name))
		})
	}
	all := slices.Concat(grave, mild)
	s.ProblemCount, s.Problems = int32(len(all)), slices.Clone(all[:min(len(all), v1alpha1.MaxProblems)]) //nolint:gosec // It fits.

	switch unready := p.gatewayProblem(); {
	case len(grave) > 0 && (unready == "" || IsRefusal(grave[0].Reason)):
		s.Reason, s.Message = grave[0].Reason, grave[0].Name+": "+grave[0].Message
	case unready != "":
		s.Reason, s.Message = v1alpha1.ReasonGatewayNotReady, unready
	case waiting:
		s.Reason, s.Message = v1alpha1.ReasonProgressing, "waiting for every ready replica of the gateway to serve the names"
	case len(mild) > 0:
		s.Ready, s.Reason, s.Message = true, mild[0].Reason, mild[0].Name+": "+mild[0].Message
	case s.Names == 0:
		s.Ready, s.Reason, s.Message = true, v1alpha1.ReasonNoMatch, "no device matches "+r.terms()+" yet"
	default:
		s.Ready, s.Reason, s.Message = true, v1alpha1.ReasonServed, "every ready replica of the gateway serves the names; the tailnet's policy decides which ports answer"
	}
	return s
}

func (r *request) terms() string {
	return strings.Join(slices.Concat(r.search.Patterns, r.search.Tags), " or ")
}

// gatewayProblem says why nothing is known about the tailnet, or returns "".
func (p *planner) gatewayProblem() string {
	if len(p.views) > 0 {
		return ""
	}
	for _, replica := range p.Replicas {
		if problem := replica.Report.Problem; problem != nil && replica.Report.PodUID == replica.Pod.UID {
			return fmt.Sprintf("TailnetGateway %q has no live view of the tailnet: %s", p.Name, problem.Message)
		}
	}
	return fmt.Sprintf("TailnetGateway %q has no ready replica; see kubectl describe tailnetgateway %[1]s", p.Name)
}

// judge counts a want for its access's status.
func (p *planner) judge(w *want) {
	if w.origin != implied {
		w.names++
	}
	if reason, message := p.verdict(w); reason != "" {
		w.verdicts[w] = v1alpha1.Problem{Name: w.name, Reason: reason, Message: message}
	}
	p.unamendable = p.unamendable || w.overLimit != ""
}

// verdict returns the problem of one want, Progressing, or nothing.
func (p *planner) verdict(w *want) (reason, message string) {
	d := w.draft
	switch refusal := p.Refusals[gatewayroute.SearchName(p.Name)]; {
	case w.overLimit != "":
		return v1alpha1.ReasonOverLimit, w.overLimit
	case w.frozen && refusal != "":
		return v1alpha1.ReasonWriteRefused, writeRefused(refusal)
	case w.frozen:
		return v1alpha1.ReasonProgressing, ""
	}
	if d.progress == nil {
		d.progress = p.progressOf(d)
	}
	if d.progress.Reason != "" {
		return d.progress.Reason, d.progress.Message
	}
	if gap := p.gap(w); gap != "" {
		return v1alpha1.ReasonNameHeld, gap
	}
	for _, candidate := range gravity {
		for _, view := range p.views {
			state := view.Routes[d.service].Target
			if w.address.IsValid() {
				state = view.Routes[d.service].Addresses[w.address.String()]
			}
			if string(state) == candidate {
				return candidate, targetMessages[candidate]
			}
		}
	}
	return "", ""
}

// progressOf checks each step from the plan to the replicas. Its Reason is empty if all are done.
func (p *planner) progressOf(d *draft) *v1alpha1.Problem {
	waiting := &v1alpha1.Problem{Reason: v1alpha1.ReasonProgressing}
	for _, object := range []string{d.service, SliceName(d.service, corev1.IPv4Protocol), SliceName(d.service, corev1.IPv6Protocol)} {
		if refusal := p.Refusals[object]; refusal != "" {
			return &v1alpha1.Problem{Reason: v1alpha1.ReasonWriteRefused, Message: writeRefused(refusal)}
		}
	}
	if d.live == nil || d.live.DeletionTimestamp != nil {
		return waiting
	}
	if !p.isCarried(d) || !p.leadsToGateway(d.live) {
		return waiting
	}
	if rival := p.rival(d); rival != nil {
		owner := "an egress Service or a proxy of Tailscale's operator"
		if gateway := rival.Labels[gatewayroute.LabelGateway]; gateway != "" {
			owner = fmt.Sprintf("TailnetGateway %q", gateway)
		}
		return &v1alpha1.Problem{Reason: v1alpha1.ReasonNameHeld, Message: fmt.Sprintf(
			"DNS answers with Service %s/%s, which belongs to %s and had the name first; use that, or have it removed", rival.Namespace, rival.Name, owner)}
	}
	for _, replica := range p.Replicas {
		// A replica that has lost the control server reports no routes.
		if status := replica.Report.Route(d.service); replica.Report.PodUID != replica.Pod.UID || status == nil || status.Version != d.version {
			return waiting
		}
	}
	return &v1alpha1.Problem{}
}

func writeRefused(refusal string) string {
	return fmt.Sprintf("the operator's write failed, and it keeps trying; show this to the cluster's administrator: %.500s", refusal)
}
