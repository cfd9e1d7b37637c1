package expose

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/servicerecords"
	"github.com/coredns-ts/coredns-ts/internal/tailnet"
)

// Reasons of the SplitDNSConfigured condition.
const (
	ReasonConfigured  = "Configured"
	ReasonSetByHand   = contract.ReasonSplitDNSByHand
	ReasonDomainInUse = "DomainInUse"
)

// keepSplitDNS points the tailnet's entry for the domain at the nameserver, and
// returns when to look again. It changes no entry that leads anywhere else.
func (r *configReconciler) keepSplitDNS(ctx context.Context, cc *v1alpha1.ClusterConfig, addresses servicerecords.Range) time.Duration {
	set := func(v verdict) { setCondition(cc, v1alpha1.ClusterConfigSplitDNSConfigured, v) }
	want := v1alpha1.SplitDNSEntry{Domain: cc.Status.Domain, Nameservers: cc.Status.Nameservers}
	if _, err := checkDomain(want.Domain, cc.Status.ProxyNodes); err != nil {
		set(failure(ReasonInvalidDomain, err))
		return 0
	}
	working := len(cc.Status.ProxyNodes) > 0 && meta.IsStatusConditionTrue(cc.Status.Conditions, v1alpha1.ClusterConfigNameserverReady)
	if cc.Status.SplitDNS == nil && !working {
		set(verdict{reason: ReasonStarting, message: "waiting for a proxy and the nameserver, before sending queries to them"})
		return 0
	}
	v, ok := r.splitDNS.get(fmt.Sprint(cc.UID, want))
	if !ok {
		var err error
		if v, err = r.setSplitDNS(ctx, cc, want, addresses); err != nil {
			set(splitDNSFailure(want, err))
			return retryAfter(err)
		}
		lifetime := recheckInterval
		if !v.holds {
			lifetime = time.Minute
		}
		r.splitDNS.set(v, lifetime)
	}
	if v.holds {
		cc.Status.SplitDNS = &want
	}
	set(v)
	return time.Until(r.splitDNS.expires) + time.Second
}

func (r *configReconciler) setSplitDNS(ctx context.Context, cc *v1alpha1.ClusterConfig, want v1alpha1.SplitDNSEntry, addresses servicerecords.Range) (verdict, error) {
	if old := cc.Status.SplitDNS; old != nil && old.Domain != want.Domain {
		if err := r.removeEntry(ctx, cc, old.Domain, addresses); err != nil {
			return verdict{}, err
		}
		cc.Status.SplitDNS = nil
	}
	current, err := r.Tailnet.SplitDNS(ctx, want.Domain)
	if err != nil {
		return verdict{}, err
	}
	if !allOurs(cc, current, addresses) {
		return verdict{reason: ReasonDomainInUse, message: fmt.Sprintf(
			"the tailnet already sends %s to %s; choose another spec.domain, or delete that entry so that it can become %s",
			want.Domain, strings.Join(current, ", "), strings.Join(want.Nameservers, ", "))}, nil
	}
	if !slices.Equal(slices.Sorted(slices.Values(current)), slices.Sorted(slices.Values(want.Nameservers))) {
		if err := r.Tailnet.SetSplitDNS(ctx, want.Domain, want.Nameservers); err != nil {
			return verdict{}, err
		}
	}
	return verdict{true, ReasonConfigured, fmt.Sprintf("the tailnet sends %s to %s", want.Domain, strings.Join(want.Nameservers, ", "))}, nil
}

// dropSplitDNS removes a deleted ClusterConfig's entry. The domain in force is
// tried too, in case the operator stopped between making the entry and recording it.
func (r *configReconciler) dropSplitDNS(ctx context.Context, cc *v1alpha1.ClusterConfig) error {
	addresses, _ := servicerecords.ParseRange(cc.Status.CIDR)
	if _, done := r.splitDNS.get(fmt.Sprint(cc.UID, "dropped")); done || !addresses.Prefix().IsValid() {
		return nil
	}
	domains := []string{cc.Status.Domain}
	if entry := cc.Status.SplitDNS; entry != nil && entry.Domain != cc.Status.Domain {
		domains = append(domains, entry.Domain)
	}
	for _, domain := range domains {
		if err := r.removeEntry(ctx, cc, domain, addresses); err != nil {
			return err
		}
	}
	r.splitDNS.set(verdict{}, recheckInterval)
	return nil
}

// removeEntry removes a domain's entry if it is ours. Where the credentials
// cannot, it asks the user to, since waiting would not help.
func (r *configReconciler) removeEntry(ctx context.Context, cc *v1alpha1.ClusterConfig, domain string, addresses servicerecords.Range) error {
	current, err := r.Tailnet.SplitDNS(ctx, domain)
	if err == nil && len(current) > 0 && allOurs(cc, current, addresses) {
		err = r.Tailnet.SetSplitDNS(ctx, domain, nil)
	}
	if needsUser(err) {
		r.events.Eventf(cc, nil, corev1.EventTypeWarning, "RemoveSplitDNSByHand", "RemoveSplitDNS",
			"If the tailnet has a split DNS entry for %s, remove it: the operator's credentials cannot", domain)
		return nil
	}
	return err
}

// allOurs reports whether each address is, or was, one of our nameserver's.
func allOurs(cc *v1alpha1.ClusterConfig, nameservers []string, addresses servicerecords.Range) bool {
	ours := addrStrings(addresses.Addresses(servicerecords.Slices, servicerecords.NameserverOffset))
	if cc.Status.SplitDNS != nil {
		ours = append(ours, cc.Status.SplitDNS.Nameservers...)
	}
	return !slices.ContainsFunc(nameservers, func(addr string) bool { return !slices.Contains(ours, addr) })
}

func splitDNSFailure(want v1alpha1.SplitDNSEntry, err error) verdict {
	if !needsUser(err) {
		return verdict{reason: ReasonFailed, message: "setting split DNS failed, and will be tried again: " + err.Error()}
	}
	return verdict{reason: ReasonSetByHand, message: fmt.Sprintf(
		"in the tailnet's DNS settings, add the nameservers %s restricted to the domain %s (Headscale: dns.nameservers.split); "+
			"the operator can neither set nor check that: %v", strings.Join(want.Nameservers, ", "), want.Domain, err)}
}

// needsUser reports whether only other credentials could make the call succeed.
func needsUser(err error) bool {
	refusal := tailnet.AsError(err)
	return refusal != nil && refusal.Reason != tailnet.ReasonUnavailable && refusal.Reason != tailnet.ReasonRateLimited
}

func retryAfter(err error) time.Duration {
	if refusal := tailnet.AsError(err); refusal != nil {
		return refusal.RetryAfter
	}
	return time.Minute
}
