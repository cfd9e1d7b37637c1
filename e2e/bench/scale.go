package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coredns-ts/coredns-ts/e2e/bench/report"
	"github.com/coredns-ts/coredns-ts/e2e/harness/programs"
)

// scaleWork fills one group, and then many, while single Services arrive in another.
// The API server slows as ClusterIPs add up, so one group is also filled among as
// many of them as the large trial has on average.
var scaleWork = work{
	trials: []trial{
		scaleTrial("one-group", func(size) (groups, others int) { return 1, 0 }),
		scaleTrial("crowded", func(s size) (groups, others int) { return 1, s.crowd() }),
		scaleTrial("many-groups", func(s size) (groups, others int) { return s.groups, 0 }),
	},
	sections: func(s size) []report.Section {
		// The tenth is room for noise.
		linear := report.AtMostTimes(1.1)
		row := func(measure, label, unit string, goal report.Goal) report.Row {
			return report.Row{
				Label: label, Unit: unit, Goal: goal,
				Ours:     "scale/many-groups/" + measure,
				Baseline: "scale/one-group/" + measure, BaselineName: fmt.Sprint(s.groupSize, " in one group"),
			}
		}
		crowded := func(measure, label string) report.Row {
			return report.Row{
				Label: label, Unit: "ms",
				Ours:     "scale/many-groups/" + measure,
				Baseline: "scale/crowded/" + measure, BaselineName: fmt.Sprintf("%d among %d others", s.groupSize, s.crowd()),
			}
		}
		return []report.Section{{Title: fmt.Sprintf("%d Services at once in %d groups, simulated proxies", s.groups*s.groupSize, s.groups), Rows: []report.Row{
			row("total", "time until all are ready", "s", noGoal),
			row("time", "time a Service", "ms", linear),
			crowded("time", "time a Service"),
			row("cpu", "operator CPU a Service", "ms", linear),
			crowded("cpu", "operator CPU a Service"),
			row("server", "CPU of the API server and etcd a Service", "ms", noGoal),
			row("writes", "API writes a Service", "", report.AtMost(7)),
			row("memory", "operator memory a Service, above idle", "KiB", linear),
			{
				Label: "time until one Service in another group is ready, meanwhile", Unit: "s", Goal: report.AtMostTimes(10),
				Ours: "scale/many-groups/busy", Baseline: "scale/many-groups/calm", BaselineName: "before",
			},
		}}}
	},
}

const spareGroup = "spare"

func (s size) crowd() int { return (s.groups - 1) * s.groupSize / 2 }

func scaleTrial(name string, load func(size) (groups, others int)) trial {
	return trial{name: "scale/" + name, needs: []programs.Program{programs.Operator}, simulated: func(ctx context.Context, r *recorder) error {
		groupCount, others := load(r.size)
		groups := []string{spareGroup}
		var services []*corev1.Service
		for g := range groupCount {
			groups = append(groups, numbered(group, g))
		}
		// Interleaved, so that every group is busy throughout.
		for i := range groupCount * r.size.groupSize {
			services = append(services, egressService(numbered("device", i), numbered(group, i%groupCount)))
		}
		return onStage(ctx, r, ours, groups, func(s *stage) error {
			if err := s.addUnrelated(ctx, 0, others); err != nil {
				return err
			}
			return s.scale(ctx, services)
		})
	}}
}

func (s *stage) scale(ctx context.Context, services []*corev1.Service) error {
	var idle cost
	for i := range s.size.singles {
		took, spent, err := s.timeOne(ctx, numbered("calm", i), spareGroup)
		if err != nil {
			return err
		}
		idle = spent
		s.add("calm", took.Seconds())
	}

	s.progress("creating %d Services", len(services))
	serverBefore, err := s.server.CPU()
	if err != nil {
		return err
	}
	var took time.Duration
	spent, err := s.measure(ctx, func() error {
		return s.profiled(func() error {
			done := make(chan error, 1)
			go func() {
				var err error
				took, err = s.launch(ctx, services...)
				done <- err
			}()
			return s.interject(ctx, done)
		})
	})
	serverAfter, serverErr := s.server.CPU()
	if err := errors.Join(err, serverErr); err != nil {
		return err
	}
	n := float64(len(services))
	s.progress("writes: %v", spent.writes.ByResource())
	s.add("total", took.Seconds())
	s.add("time", took.Seconds()*1000/n)
	s.add("cpu", spent.cpu.Seconds()*1000/n)
	s.add("server", (serverAfter-serverBefore).Seconds()*1000/n)
	s.add("writes", float64(len(spent.writes))/n)
	s.add("memory", (spent.resident-idle.resident)*1024/n)
	return nil
}

// interject times single Services in the spare group until done. They are few
// enough to be counted into the cost of the rest.
func (s *stage) interject(ctx context.Context, done <-chan error) error {
	for i, pause := 0, 100*time.Millisecond; ; i, pause = i+1, min(4*pause, 10*time.Second) {
		select {
		case err := <-done:
			return err
		case <-time.After(pause):
		}
		took, err := s.launch(ctx, egressService(numbered("busy", i), spareGroup))
		if err != nil {
			return errors.Join(err, <-done)
		}
		s.add("busy", took.Seconds())
	}
}
