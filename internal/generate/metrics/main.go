// Command metrics writes the metrics reference, from the collectors, to the file that it is given.
package main

import (
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/metrics"
)

const preamble = `<!-- Generated from the collectors by make generate. Do not edit. -->

# Metrics

Gauges are computed from the cache at each scrape, and every replica exports them: aggregate
with ` + "`max`" + `. Counters and the histogram move only on the leader: aggregate with ` + "`sum`" + `.
[Monitoring](../monitoring.md) says how to scrape them, and how long each series lasts.

| Name | Type | Labels | Meaning |
|---|---|---|---|
`

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: metrics FILE")
	}
	page, err := reference()
	if err == nil {
		err = os.WriteFile(os.Args[1], page, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// described matches Desc.String, which is all that a Desc tells of itself.
var described = regexp.MustCompile(`fqName: "(\w+)", help: ("(?:[^"\\]|\\.)*"),.* variableLabels: \{(.*)\}\}$`)

func reference() ([]byte, error) {
	collector := metrics.New()
	types, err := typesOf(collector)
	if err != nil {
		return nil, err
	}
	descs := make(chan *prometheus.Desc)
	go func() {
		collector.Describe(descs)
		close(descs)
	}()
	var rows []string
	for desc := range descs {
		parts := described.FindStringSubmatch(desc.String())
		if parts == nil {
			return nil, fmt.Errorf("cannot read %s", desc)
		}
		help, err := strconv.Unquote(parts[2])
		if err != nil {
			return nil, err
		}
		kind, known := types[parts[1]]
		if !known {
			kind = "gauge"
		}
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s | %s |\n", parts[1], kind, strings.ReplaceAll(parts[3], ",", ", "), help))
	}
	slices.Sort(rows)
	return []byte(preamble + strings.Join(rows, "")), nil
}

// typesOf gives a sample to each metric that is not a gauge, since only a sample has a type.
func typesOf(collector *metrics.Metrics) (map[string]string, error) {
	collector.PhaseEnded(v1alpha1.Drain, v1alpha1.PhaseDraining, 0)
	collector.Finished(&v1alpha1.NodeOperation{})
	collector.Evicted("")
	collector.Notified("", "", 0)
	registry := prometheus.NewRegistry()
	if err := registry.Register(collector); err != nil {
		return nil, err
	}
	families, err := registry.Gather()
	types := map[string]string{}
	for _, family := range families {
		types[family.GetName()] = strings.ToLower(family.GetType().String())
	}
	return types, err
}
