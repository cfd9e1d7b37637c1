package gatewayroute

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

// reportOf has a route and a device for each name.
func reportOf(states map[string]TargetState) Report {
	report := Report{PodUID: "1", Routes: map[string]RouteStatus{}}
	for _, name := range slices.Sorted(maps.Keys(states)) {
		switch state := states[name]; state {
		case TargetNotFound:
			report.Routes[name] = RouteStatus{Target: state}
		case TargetNoRoute:
			report.Routes[name] = RouteStatus{Target: TargetNotFound, Addresses: map[string]TargetState{"10.0.0.1": state}}
		default:
			report.Routes[name] = RouteStatus{Version: "1", Target: state}
			report.Devices = append(report.Devices, Device{Name: name, Tags: []string{"tag:" + string(state)}})
		}
	}
	return report
}

func online(count int) map[string]TargetState {
	states := map[string]TargetState{}
	for i := range count {
		states[fmt.Sprint("d", i)] = TargetOnline
	}
	return states
}

// store writes a report as a replica does, and says whether it was written whole.
func store(t *testing.T, cm *corev1.ConfigMap, report Report) (whole bool) {
	t.Helper()
	var writer Reader
	stored, _ := writer.Read(cm)
	patch, err := writer.Patch(report, stored.ChangesTo(report), true)
	if err != nil {
		t.Fatal(err)
	}
	maps.Copy(cm.BinaryData, patch)
	return patch[KeyReport] != nil
}

func TestAReaderFindsWhatWasWrittenInParts(t *testing.T) {
	random, states := rand.New(rand.NewPCG(1, 2)), online(300)
	cm, wholes := &corev1.ConfigMap{BinaryData: map[string][]byte{}}, 0
	var reader Reader
	var last Report
	for step := range 200 {
		name := fmt.Sprint("d", random.IntN(400))
		if states[name] = []TargetState{TargetOnline, TargetOffline, TargetNotFound, TargetNoRoute, ""}[random.IntN(5)]; states[name] == "" {
			delete(states, name)
		}
		want := reportOf(states)
		want.Search = fmt.Sprint(step / 50)
		if store(t, cm, want) {
			wholes++
		}
		got, err := reader.Read(cm)
		if err != nil || !reflect.DeepEqual(got.Flat(), want) {
			t.Fatalf("step %d (%v): %s", step, err, cmp.Diff(want, got.Flat()))
		}
		if diff := cmp.Diff(last.Flat().ChangesTo(want), last.ChangesTo(got)); diff != "" {
			t.Fatalf("step %d: the changes between two reads are not those between the reports: %s", step, diff)
		}
		last = got
	}
	if wholes < 10 || wholes > 50 {
		t.Errorf("%d of 200 writes were whole, want about one in seven", wholes)
	}
}

func TestChangesCountOnlyBesideTheirBase(t *testing.T) {
	cm := &corev1.ConfigMap{BinaryData: map[string][]byte{}}
	if !store(t, cm, reportOf(online(100))) || store(t, cm, reportOf(online(101))) {
		t.Fatal("one more device was not written as a change")
	}
	// A replica that knows no changes replaces only the one key.
	want := reportOf(online(3))
	cm.BinaryData[KeyReport], _ = want.Encode()
	if got, err := ReadReport(cm); err != nil || !cmp.Equal(got, want) {
		t.Errorf("the report is %+v (%v), want %+v", got, err, want)
	}
	if !store(t, cm, reportOf(online(4))) || cm.BinaryData[KeyChanges] != nil {
		t.Error("a small report was not written whole, and alone")
	}
}

func TestADamagedReportIsAnErrorUntilItIsWrittenAgain(t *testing.T) {
	for _, key := range []string{KeyReport, KeyChanges} {
		cm, want := &corev1.ConfigMap{BinaryData: map[string][]byte{}}, reportOf(online(100))
		store(t, cm, want)
		cm.BinaryData[key] = []byte("damaged")
		if _, err := ReadReport(cm); err == nil {
			t.Errorf("damage to %s is no error", key)
		}
		store(t, cm, want)
		if got, err := ReadReport(cm); err != nil || !cmp.Equal(got, want) {
			t.Errorf("after damage to %s and a write (%v): %s", key, err, cmp.Diff(want, got))
		}
	}
}
