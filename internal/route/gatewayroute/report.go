package gatewayroute

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// KeyReport holds a Report as gzipped JSON, in the ConfigMap that ReportName names.
	KeyReport = "report.json.gz"
	// MaxDevices bounds Report.Devices.
	MaxDevices = 10000
	// maxReportBytes bounds a Report once it is unpacked.
	maxReportBytes = 16 << 20
)

// ReportName names the ConfigMap that the operator makes for a replica to report in.
func ReportName(pod string) string { return pod + "-report" }

// A Report is what one replica sees and serves. For the sake of ReadHead, new fields go after Domain.
type Report struct {
	// PodUID tells a Pod's report from its predecessor's.
	PodUID types.UID `json:"podUID"`
	// Problem is nil while the replica is logged in and has a live view of the
	// tailnet. Otherwise the rest of the report says nothing about the tailnet.
	Problem *Problem `json:"problem,omitempty"`
	// Domain is the tailnet's MagicDNS domain, in canonical form.
	Domain string `json:"domain,omitempty"`
	// Routes are by the name of their Service.
	Routes map[string]RouteStatus `json:"routes,omitempty"`
	// Search is the version of the Search that found Devices.
	Search string `json:"search,omitempty"`
	// Devices are sorted by name, and no two share one. DevicesOmitted counts those beyond MaxDevices.
	Devices        []Device `json:"devices,omitempty"`
	DevicesOmitted int      `json:"devicesOmitted,omitempty"`
	// Later overrides Routes and Devices, which are shared between copies and never change.
	Later Changes `json:"-"`
}

// A Problem keeps a replica from being ready, except that replicas which have all
// lost the control server go on serving. Reason suits a condition, and Message
// names the cause and the remedy.
type Problem struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// A Device is a peer or a Tailscale Service, by its full name in canonical form.
type Device struct {
	Name string   `json:"name"`
	Tags []string `json:"tags,omitempty"`
}

// RouteStatus is a replica's state of one route.
type RouteStatus struct {
	// Version is that of the Service on all of whose ports the replica listens.
	// It is empty while one of them cannot be opened, or is also another Service's.
	Version string `json:"version"`
	// Target is the state of the route's name.
	Target TargetState `json:"target"`
	// Addresses has the state of each Address that the route's grants give.
	Addresses map[string]TargetState `json:"addresses,omitempty"`
}

// TargetState is what the tailnet shows of a target. It cannot show whether policy allows a port.
type TargetState string

// The states of a target.
const (
	TargetOnline   TargetState = "Online"
	TargetOffline  TargetState = "Offline"
	TargetExpired  TargetState = "KeyExpired"
	TargetNotFound TargetState = "NotFound"
	// TargetNoRoute is for an address that no peer, and no accepted subnet route, leads to.
	TargetNoRoute TargetState = "NoRoute"
	// TargetDNSFailed is for a split DNS name whose resolvers give no answer.
	TargetDNSFailed TargetState = "DNSFailed"
)

// Encode returns the value for KeyReport. Equal reports give equal bytes.
func (r Report) Encode() ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(writer).Encode(r.Flat()), writer.Close())
	return packed.Bytes(), err
}

// ReadReport returns the Report in a ConfigMap, with no Later changes. It is zero until the replica has written one.
func ReadReport(cm *corev1.ConfigMap) (Report, error) {
	report, err := new(Reader).Read(cm)
	return report.Flat(), err
}

// ReadHead is ReadReport for PodUID, Problem and Domain. They come first, so its cost does not grow with the routes.
func ReadHead(cm *corev1.ConfigMap) (Report, error) {
	return unpack(cm, func(decoder *json.Decoder, report *Report) error {
		_, err := decoder.Token() // The opening brace.
		for err == nil {
			var key json.Token
			switch key, err = decoder.Token(); key {
			case "podUID":
				err = decoder.Decode(&report.PodUID)
			case "problem":
				err = decoder.Decode(&report.Problem)
			case "domain":
				err = decoder.Decode(&report.Domain)
			default:
				return err
			}
		}
		return err
	})
}

func unpack(cm *corev1.ConfigMap, decode func(*json.Decoder, *Report) error) (Report, error) {
	var report Report
	packed := cm.BinaryData[KeyReport]
	if len(packed) == 0 {
		return report, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = decode(json.NewDecoder(io.LimitReader(reader, maxReportBytes)), &report)
	}
	if err != nil {
		return Report{}, fmt.Errorf("key %s of ConfigMap %s/%s: %w", KeyReport, cm.Namespace, cm.Name, err)
	}
	return report, nil
}
