// Package bench measures the built program from `git push` on, beside baselines on the same servers. It needs Linux.
package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Bench is one run of the benchmarks.
type Bench struct {
	// Program is fleetwave, and Floor a command that calls ServeFloor.
	Program string
	Floor   []string
	// Dir is for scratch files. Charts has a folder for each of the platform's, with its archive.
	Dir, Charts string
	Rounds      int
	// Rest is how long a fleet at rest is watched.
	Rest time.Duration
	Out  io.Writer

	cases   []string
	samples map[string][]sample
}

// sample is one measurement of one case. What was not measured is zero.
type sample struct {
	// Times are from the start of the push.
	begun, applied, healthy, recorded, cpu time.Duration
	traffic
	pushes int
	// memory is the peak resident size so far or, with children, the peak footprint within the case, in MiB.
	memory int
}

// traffic is what the servers saw.
type traffic struct {
	writes, reads, watches int
	firstWrite, lastWrite  time.Time
	// written has the resource and name of each write to a real server.
	written []string
}

func (t *traffic) noteWrite(at time.Time) {
	if t.writes++; at.After(t.lastWrite) {
		t.lastWrite = at
	}
	if t.writes == 1 || at.Before(t.firstWrite) {
		t.firstWrite = at
	}
}

// meter returns the traffic since it was last called.
type meter func() traffic

func (b *Bench) record(name string, s sample) {
	if b.samples[name] == nil {
		b.cases = append(b.cases, name)
	}
	if b.samples == nil {
		b.samples = map[string][]sample{}
	}
	b.samples[name] = append(b.samples[name], s)
	fmt.Fprint(b.Out, ".")
}

// spread returns the median of some figure of a case, with its lowest and highest.
func (b *Bench) spread(name string, figure func(sample) float64) (median, lowest, highest float64) {
	var values []float64
	for _, s := range b.samples[name] {
		values = append(values, figure(s))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2, values[0], values[len(values)-1]
}

func (b *Bench) median(name string, figure func(sample) float64) float64 {
	median, _, _ := b.spread(name, figure)
	return median
}

func (b *Bench) most(name string, figure func(sample) float64) float64 {
	_, _, highest := b.spread(name, figure)
	return highest
}

func begun(s sample) float64    { return s.begun.Seconds() }
func applied(s sample) float64  { return s.applied.Seconds() }
func healthy(s sample) float64  { return s.healthy.Seconds() }
func recorded(s sample) float64 { return s.recorded.Seconds() }
func cpu(s sample) float64      { return s.cpu.Seconds() }
func writes(s sample) float64   { return float64(s.writes) }
func reads(s sample) float64    { return float64(s.reads) }
func watches(s sample) float64  { return float64(s.watches) }
func pushes(s sample) float64   { return float64(s.pushes) }
func memory(s sample) float64   { return float64(s.memory) }

const legend = `BEGUN and APPLIED run from git push to the first and the last write, HEALTHY to the end of the rollout or the restart, and RECORDED to its status commit.
Each figure is the median of SAMPLES. A dash was not measured, or did not happen.`

// table prints the cases that have been recorded since it was last called.
func (b *Bench) table() {
	out := tabwriter.NewWriter(b.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "\n\nCASE\tSAMPLES\tBEGUN s\tAPPLIED s (RANGE)\tHEALTHY s\tRECORDED s\tWRITES\tREADS\tWATCHES\tPUSHES\tCPU s\tPEAK MiB")
	for _, name := range b.cases {
		seconds := func(figure func(sample) float64) string {
			if b.most(name, figure) == 0 {
				return "-"
			}
			return fmt.Sprintf("%.2f", b.median(name, figure))
		}
		last := seconds(applied)
		if _, lowest, highest := b.spread(name, applied); lowest != highest {
			last += fmt.Sprintf(" (%.2f-%.2f)", lowest, highest)
		}
		fmt.Fprintf(out, "%s\t%d\t%s\t%s\t%s\t%s\t%.0f\t%.0f\t%.0f\t%.0f\t%s\t%.0f\n", name, len(b.samples[name]), seconds(begun), last,
			seconds(healthy), seconds(recorded), b.median(name, writes), b.median(name, reads), b.median(name, watches),
			b.median(name, pushes), seconds(cpu), b.median(name, memory))
	}
	_ = out.Flush()
	b.cases = nil
	fmt.Fprint(b.Out, "\n", legend, "\n\n")
}

// target prints a figure beside the most that it should be.
func (b *Bench) target(name string, figure, most float64) {
	verdict := "met"
	if figure > most {
		verdict = "MISSED"
	}
	fmt.Fprintf(b.Out, "%-7s%s: %.4g, at most %.4g\n", verdict, name, figure, most)
}

func (b *Bench) ratio(name, baseline string, figure func(sample) float64) float64 {
	return b.median(name, figure) / b.median(baseline, figure)
}

// fastest returns the case with the lowest median time.
func (b *Bench) fastest(names []string) string {
	return slices.MinFunc(names, func(x, y string) int { return int(1000 * (b.median(x, applied) - b.median(y, applied))) })
}

// usage returns a process's own processor time, and its peak resident size in MiB.
func usage(pid int) (time.Duration, int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, afterName, _ := strings.Cut(string(stat), ") ")
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	number := func(text string, i int) int {
		n, _ := strconv.Atoi(append(strings.Fields(text), make([]string, i+1)...)[i])
		return n
	}
	const userTicks, systemTicks, tick = 11, 12, 10 * time.Millisecond
	return time.Duration(number(afterName, userTicks)+number(afterName, systemTicks)) * tick, number(peak, 0) >> 10
}

// until waits for something, and gives up after half an hour.
func until(ctx context.Context, what string, every time.Duration, holds func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	for !holds() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting until %s: %w", what, ctx.Err())
		case <-time.After(every):
		}
	}
	return nil
}

// step is a case, and how to measure it.
type step struct {
	name    string
	measure func() (sample, error)
}

func (b *Bench) inTurn(steps ...step) error {
	for _, next := range steps {
		s, err := next.measure()
		if err != nil {
			return fmt.Errorf("%s: %w", next.name, err)
		}
		b.record(next.name, s)
	}
	return nil
}
