package main

import (
	"context"
	"time"

	"github.com/coredns-ts/coredns-ts/e2e/bench/report"
	"github.com/coredns-ts/coredns-ts/e2e/harness/cluster"
	"github.com/coredns-ts/coredns-ts/e2e/harness/programs"
	"github.com/coredns-ts/coredns-ts/internal/stock/egressproxy"
)

// A work is the trials that take some measures, and the rows that show them.
type work struct {
	trials   []trial
	sections func(size) []report.Section
	chart    string // the file for its charted rows; operatorChart if empty
}

const operatorChart, pathsChart = "chart.svg", "paths.svg"

var works = []work{
	dataPathWork, replicaWork, accessWork, gatewayMemoryWork,
	firstResponseWork, bulkWork, queriesWork, clusterDNSWork, scaleWork, unrelatedWork, proxiesWork,
}

// A trial runs either beside a bare API server, or on a real cluster.
type trial struct {
	name  string
	needs []programs.Program
	tools []string // from the system's packages

	simulated func(context.Context, *recorder) error

	real    func(context.Context, *recorder, *cluster.Cluster) error
	cluster cluster.Options
}

func allTrials() (trials []trial) {
	for _, w := range works {
		trials = append(trials, w.trials...)
	}
	return trials
}

// versus returns a row that sets our trial of a work beside the incumbent's.
func versus(work, measure, label, unit string, goal report.Goal) report.Row {
	return report.Row{
		Label: label, Unit: unit, Goal: goal,
		Ours:     work + "/ours/" + measure,
		Baseline: work + "/incumbent/" + measure, BaselineName: "incumbent",
	}
}

func charted(row report.Row) report.Row {
	row.Chart = true
	return row
}

var noGoal report.Goal

// A size says how much of each work to do.
type size struct {
	name string

	tries   int           // of the first response,
	spacing time.Duration // and the time between their starts

	services int           // created at once
	rounds   int           // of that, for our operator; the incumbent takes too long for more than one
	singles  int           // Services added one at a time
	rest     time.Duration // watched for writes

	names, manyNames int
	queryRounds      int
	queryTime        time.Duration

	groups, groupSize int
	unrelated         int
	entries           []int // on real proxies, rising

	pathRounds, impairedRounds int
	pathTime, impairedTime     time.Duration // of one sample
	sustained                  time.Duration // of new connections through the gateway
	idle, flows                int
	devices, pods              int
}

var sizes = map[string]size{
	"tiny": {
		tries: 1, services: 4, rounds: 1, singles: 1, rest: time.Second,
		names: 10, manyNames: 20, queryRounds: 1, queryTime: time.Second / 2,
		groups: 2, groupSize: 5, unrelated: 20, entries: []int{4},
		pathRounds: 1, impairedRounds: 1, pathTime: time.Second, impairedTime: time.Second, sustained: time.Second,
		idle: 100, flows: 20, devices: 30, pods: 20,
	},
	"quick": {
		tries: 3, spacing: 3 * time.Second, services: 30, rounds: 1, singles: 1, rest: 2 * time.Second,
		names: 200, manyNames: 500, queryRounds: 3, queryTime: time.Second / 2,
		groups: 5, groupSize: 50, unrelated: 300, entries: []int{20},
		pathRounds: 1, impairedRounds: 1, pathTime: time.Second, impairedTime: 2 * time.Second, sustained: 5 * time.Second,
		idle: 2000, flows: 1000, devices: 200, pods: 500,
	},
	"full": {
		// Ten tries span the kubelet's longest period, 90 s, so they meet it in every phase.
		tries: 10, spacing: 9 * time.Second, services: 999, rounds: 3, singles: 3, rest: 30 * time.Second,
		names: 1000, manyNames: 10_000, queryRounds: 7, queryTime: 3 * time.Second,
		groups: 10, groupSize: egressproxy.MaxEntries, unrelated: 10_000, entries: []int{100, egressproxy.MaxEntries},
		pathRounds: 11, impairedRounds: 3, pathTime: 2 * time.Second, impairedTime: 4 * time.Second, sustained: 3 * time.Minute,
		idle: 10_000, flows: 2000, devices: 2000, pods: 10_000,
	},
}
