package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// keyReserved, in the search ConfigMap, holds the listen port at which a new leader starts.
const keyReserved = "next-listen-port"

// search gathers the patterns and tags of all accesses.
type search struct {
	// terms are those that are stored or wanted. Stored ones keep their place under the limit.
	terms       map[string]bool
	byNamespace map[string]int
	version     string
}

func (p *planner) readSearch() {
	p.search = search{terms: map[string]bool{}, byNamespace: map[string]int{}}
	var reserved int64
	if p.Search != nil {
		stored, _, _ := gatewayroute.ReadSearch(p.Search) // What cannot be read is written anew.
		for _, term := range slices.Concat(stored.Patterns, stored.Tags) {
			p.search.terms[term] = true
		}
		reserved, _ = strconv.ParseInt(p.Search.Data[keyReserved], 10, 16)
	}
	p.pool = newPool(int32(reserved), p.Ledger.next)
}

// addTerm adds a pattern or a tag to one of the request's lists, if there is room.
func (p *planner) addTerm(r *request, list *[]string, term string) {
	s, namespace := &p.search, r.access.Namespace
	switch {
	case s.byNamespace[namespace] >= maxTermsShare && namespace != p.Namespace:
		r.note(term, v1alpha1.ReasonOverLimit, fmt.Sprintf("one namespace can have %d patterns and tags on a gateway; use fewer", maxTermsShare))
	case len(s.terms) >= maxTerms && !s.terms[term]:
		r.note(term, v1alpha1.ReasonOverLimit, fmt.Sprintf("a gateway can have %d patterns and tags; use fewer, or another gateway", maxTerms))
	default:
		s.byNamespace[namespace]++
		s.terms[term] = true
		*list = append(*list, term)
	}
}

// finishSearch returns the ConfigMap with the search of all requests.
func (p *planner) finishSearch(requests []*request) *corev1.ConfigMap {
	var all gatewayroute.Search
	for _, r := range requests {
		all.Patterns, all.Tags = append(all.Patterns, r.search.Patterns...), append(all.Tags, r.search.Tags...)
	}
	encoded, _ := json.Marshal(gatewayroute.Search{Patterns: sortedSet(all.Patterns), Tags: sortedSet(all.Tags), ReadsChanges: true})
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: gatewayroute.SearchName(p.Name)}}
	if p.Search != nil {
		cm = p.Search.DeepCopy()
	}
	cm.Data = overlay(cm.Data, map[string]string{gatewayroute.KeySearch: string(encoded)})
	_, p.search.version, _ = gatewayroute.ReadSearch(cm)
	return cm
}

// searchToWrite adds the reservation, and returns nil if the ConfigMap is stored as it should be.
func (p *planner) searchToWrite(cm *corev1.ConfigMap) *corev1.ConfigMap {
	if p.Gateway == nil || p.Search == nil && len(p.Accesses) == 0 {
		return nil
	}
	cm.Data[keyReserved] = strconv.Itoa(int(blockEnd(p.pool.next)))
	metav1.SetMetaDataLabel(&cm.ObjectMeta, gatewayroute.LabelGateway, p.Name)
	setOwner(cm, p.owner())
	if old := p.Search; old != nil && maps.Equal(old.Data, cm.Data) && sameMetadata(old, cm) {
		return nil
	}
	return cm
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
