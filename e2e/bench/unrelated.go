package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/coredns-ts/coredns-ts/e2e/bench/report"
)

// unrelatedWork restarts an operator in a cluster full of other people's
// Services, first a tenth of them and then all.
var unrelatedWork = work{
	trials: bothContenders("unrelated", unrelated),
	sections: func(s size) []report.Section {
		growth := func(measure, label, unit string) report.Row {
			return report.Row{
				Label: label, Unit: unit, Goal: report.AtMostTimes(10),
				Ours: "unrelated/ours/all/" + measure, Baseline: "unrelated/ours/tenth/" + measure, BaselineName: "among a tenth",
			}
		}
		return []report.Section{{Title: fmt.Sprintf("Among %d unrelated Services and EndpointSlices", s.unrelated), Rows: []report.Row{
			versus("unrelated", "all/memory", "operator memory", "MiB", noGoal),
			growth("memory", "operator memory", "MiB"),
			versus("unrelated", "all/cpu", "operator CPU to start", "s", noGoal),
			growth("cpu", "operator CPU to start", "s"),
			versus("unrelated", "all/time", "time until a new egress Service is ready", "s", noGoal),
			growth("time", "time until a new egress Service is ready", "s"),
			{
				Label: "time to create them, for each pair; the operator has no part in it", Unit: "ms",
				Ours: "unrelated/ours/all/create", Baseline: "unrelated/ours/tenth/create", BaselineName: "among a tenth",
			},
		}}}
	},
}

func unrelated(ctx context.Context, r *recorder, c contender) error {
	return onStage(ctx, r, c, []string{group}, func(s *stage) error {
		made := 0
		for _, level := range []struct {
			name  string
			count int
		}{{"tenth", s.size.unrelated / 10}, {"all", s.size.unrelated}} {
			s.progress("filling the cluster to %d Services", level.count)
			began := time.Now()
			if err := s.addUnrelated(ctx, made, level.count); err != nil {
				return err
			}
			s.add(level.name+"/create", time.Since(began).Seconds()*1000/float64(level.count-made))
			made = level.count
			start, err := s.restart(ctx)
			if err != nil {
				return err
			}
			s.add(level.name+"/memory", start.resident)
			s.add(level.name+"/cpu", start.cpu.Seconds())
			took, _, err := s.timeOne(ctx, level.name, group)
			if err != nil {
				return err
			}
			s.add(level.name+"/time", took.Seconds())
		}
		return nil
	})
}

// addUnrelated brings the number of unrelated Services from one count to another.
func (s *stage) addUnrelated(ctx context.Context, from, to int) error {
	return s.inParallel(ctx, "created", to-from, func(i int) error {
		name := numbered("app", from+i)
		return createBacked(ctx, s.clientset, metav1.ObjectMeta{Namespace: metav1.NamespacePublic, Name: name, Labels: map[string]string{"app": name}})
	})
}

// createBacked makes a ClusterIP Service, and its EndpointSlice with two ready endpoints.
func createBacked(ctx context.Context, clientset kubernetes.Interface, meta metav1.ObjectMeta) error {
	service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}}}
	if _, err := clientset.CoreV1().Services(meta.Namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
		return err
	}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  *meta.DeepCopy(),
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(10000))}},
	}
	slice.Annotations, slice.Labels[discoveryv1.LabelServiceName] = nil, meta.Name
	for _, address := range []string{"10.244.0.2", "10.244.0.3"} {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		})
	}
	_, err := clientset.DiscoveryV1().EndpointSlices(meta.Namespace).Create(ctx, slice, metav1.CreateOptions{})
	return err
}
