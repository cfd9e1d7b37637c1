package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coredns-ts/coredns-ts/e2e/bench/report"
	"github.com/coredns-ts/coredns-ts/e2e/harness/apiserver"
	"github.com/coredns-ts/coredns-ts/e2e/harness/probe"
	"github.com/coredns-ts/coredns-ts/e2e/harness/programs"
	"github.com/coredns-ts/coredns-ts/e2e/harness/simnode"
	"github.com/coredns-ts/coredns-ts/e2e/harness/tailnet"
)

const fewDevices = 20

// accessWork has a pattern match a few devices and then many, with the real operator and one real replica.
var accessWork = work{
	trials: []trial{{name: "gateway/access", needs: []programs.Program{programs.Operator, programs.Gateway}, simulated: matchDevices}},
	sections: func(s size) []report.Section {
		row := func(measure, label, unit string, goal report.Goal) report.Row {
			return report.Row{
				Label: label, Unit: unit, Goal: goal,
				Ours: "gateway/access/many/" + measure, Baseline: "gateway/access/few/" + measure, BaselineName: fmt.Sprint("at ", fewDevices),
			}
		}
		return []report.Section{{Title: fmt.Sprintf("One access that matches %d devices", s.devices), Rows: []report.Row{
			row("all/time", "time until it is ready", "s", noGoal),
			row("all/writes", "API writes a name", "", report.AtMost(3)),
			row("one/time", "one more device: time until it is served", "s", noGoal),
			row("one/writes", "one more device: API writes", "", report.AtMostTimes(1)),
			// The tenth is room for noise.
			row("one/cpu", "one more device: CPU", "ms", report.AtMostTimes(1.1)),
			row("one/operator-cpu", "one more device: the operator's share", "ms", noGoal),
			row("one/gateway-cpu", "one more device: the gateway's share", "ms", noGoal),
		}}}
	},
}

// A gatewayStage is a stage with one replica of a gateway, and no stock proxies.
type gatewayStage struct {
	*stage
	control *tailnet.Tailnet
	node    *simnode.Node
}

func matchDevices(ctx context.Context, r *recorder) error {
	control, controlErr := startControl()
	binary, buildErr := programs.Gateway.Build()
	if err := errors.Join(controlErr, buildErr); err != nil {
		return err
	}
	r.progress("starting the API server, the operator and the gateway")
	server, err := apiserver.New(apiserver.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	operator, err := server.RunOperator(apiserver.OperatorOptions{LoginServer: control.URL, Flags: []string{"--gateway-image=coredns-ts/gateway:dev"}})
	if err != nil {
		return err
	}
	s := gatewayStage{stage: &stage{fleet: &fleet{recorder: r}, server: server, operator: operator.Process, user: operator.Account.User()}, control: control}
	if s.node, err = simnode.New(server, cmp.Or(r.gateway, binary)); err != nil {
		return err
	}
	s.node.Gateway.Env = r.gatewayEnv
	if err := server.ApplyYAML([]byte(gatewayManifest("replicas: 1"))); err != nil {
		return err
	}
	if err := s.node.RunGateway(ctx); err != nil {
		return err
	}
	if err := s.match(ctx, "few", fewDevices); err != nil {
		return err
	}
	return s.match(ctx, "many", r.size.devices)
}

func (s gatewayStage) match(ctx context.Context, prefix string, devices int) error {
	s.progress("matching %d devices", devices)
	s.control.AddStandIns(numberedNames(prefix, devices))
	if _, err := s.settle(ctx); err != nil {
		return err
	}
	all, err := s.serve(ctx, prefix, devices, func() error {
		return s.server.ApplyYAML([]byte(accessManifest(prefix, fmt.Sprintf(`hosts: ["%s-*"]`, prefix))))
	})
	if err != nil {
		return err
	}
	s.add(prefix+"/all/time", all.took.Seconds())
	s.add(prefix+"/all/writes", float64(all.writes)/float64(devices))

	for i := range 3 * s.size.singles { // These are short, and vary much.
		var one served
		err := s.profileGateway(probe.Client{}, prefix, restWindow, func() (err error) {
			one, err = s.serve(ctx, prefix, devices+i+1, func() error {
				s.control.AddStandIns([]string{numbered(prefix, devices+i)})
				return nil
			})
			return err
		})
		if err != nil {
			return err
		}
		s.add(prefix+"/one/time", one.took.Seconds())
		s.add(prefix+"/one/writes", float64(one.writes))
		s.add(prefix+"/one/cpu", (one.operatorCPU+one.gatewayCPU).Seconds()*1000)
		s.add(prefix+"/one/operator-cpu", one.operatorCPU.Seconds()*1000)
		s.add(prefix+"/one/gateway-cpu", one.gatewayCPU.Seconds()*1000)
	}
	return nil
}

// served is what a change cost the operator and the gateway.
type served struct {
	took, operatorCPU, gatewayCPU time.Duration
	writes                        int
}

// serve makes a change, and waits until an access has so many names. The gateway's part ends there.
func (s gatewayStage) serve(ctx context.Context, access string, names int, change func() error) (result served, err error) {
	meter := s.server.Meter(apiserver.Account{Namespace: apiserver.Namespace, Name: gatewaySet}.User())
	spent, err := s.measure(ctx, func() error {
		before, err := s.node.Gateway.Usage()
		start := time.Now()
		if err := errors.Join(err, change()); err != nil {
			return err
		}
		if err := s.awaitAccess(ctx, s.server.Client, access, names); err != nil {
			return err
		}
		after, err := s.node.Gateway.Usage()
		result.took, result.gatewayCPU = time.Since(start), after.CPU-before.CPU
		return err
	})
	reports, meterErr := meter.Writes()
	s.progress("writes of the operator: %v; of the gateway: %v", spent.writes.ByResource(), reports.ByResource())
	result.operatorCPU, result.writes = spent.cpu, len(spent.writes)+len(reports)
	return result, errors.Join(err, meterErr)
}
