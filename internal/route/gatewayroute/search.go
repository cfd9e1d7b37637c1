package gatewayroute

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// KeySearch holds a Search as JSON, in the ConfigMap that SearchName names.
const KeySearch = "search"

// SetName names a gateway's StatefulSet, whose Pods end in their ordinals.
func SetName(gateway string) string { return "tailnet-gateway-" + gateway }

// SearchName names the ConfigMap in which the operator tells a gateway its Search.
func SearchName(gateway string) string { return SetName(gateway) + "-search" }

// A Search says which devices a gateway reports. The others come and go at no cost in writes.
type Search struct {
	// Patterns are short or full names in canonical form, with "*" in their first label.
	Patterns []string `json:"patterns,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	// ReadsChanges says that the operator reads KeyChanges. One that does not writes the Search anew without it.
	ReadsChanges bool `json:"readsChanges,omitempty"`
}

// ReadSearch returns the Search in a ConfigMap, and a version for the Report to name.
func ReadSearch(cm *corev1.ConfigMap) (search Search, version string, err error) {
	text := []byte(cm.Data[KeySearch])
	if err := json.Unmarshal(text, &search); err != nil {
		return Search{}, "", fmt.Errorf("key %s of ConfigMap %s/%s: %w", KeySearch, cm.Namespace, cm.Name, err)
	}
	return search, digest(text), nil
}

// Finds reports whether a device matches a pattern or has a tag. A short pattern
// finds names in the tailnet's own domain only, and so never a shared-in device.
func (s Search) Finds(device Device, domain string) bool {
	label, deviceDomain, _ := strings.Cut(device.Name, ".")
	matches := func(pattern string) bool {
		pattern, patternDomain, full := strings.Cut(pattern, ".")
		if !full {
			patternDomain = domain
		}
		matched, err := path.Match(pattern, label)
		return err == nil && matched && patternDomain == deviceDomain
	}
	return slices.ContainsFunc(s.Patterns, matches) ||
		slices.ContainsFunc(device.Tags, func(tag string) bool { return slices.Contains(s.Tags, tag) })
}
