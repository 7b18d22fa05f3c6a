package build

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/chart"
)

// Limits bound each build.
type Limits struct {
	Time time.Duration
	// MemoryMiB is for the whole process that builds.
	MemoryMiB int
}

// The limits that hold unless SetLimits is called, and the one on output.
const (
	DefaultTime      = time.Minute
	DefaultMemoryMiB = 512

	maxOutput = 64 << 20
)

var errTooMuchOutput = fmt.Errorf("the output is larger than %d MiB; split it", maxOutput>>20)

// SetLimits changes the limits of all later builds in this process.
func SetLimits(limits Limits) {
	workers.mu.Lock()
	defer workers.mu.Unlock()
	workers.limits = limits
}

const (
	// Workers is how many builds run at once. It is small, since each may take the whole of the memory limit.
	Workers = 2
	// linger is how long an idle worker is kept.
	linger = 3 * time.Second
)

// pool runs jobs in child processes.
type pool struct {
	// turnsAside are for builds that no reading waits for.
	turns, turnsAside chan struct{}

	mu     sync.Mutex // guards the rest
	limits Limits
	idle   []*child
}

var workers = &pool{turns: make(chan struct{}, Workers), turnsAside: make(chan struct{}, Workers), limits: Limits{DefaultTime, DefaultMemoryMiB}}

// errWorker is a failure that says nothing about the build's inputs.
var errWorker = errors.New("the process that builds was lost")

// run has a worker do a job. answer is called, on this goroutine, for what the worker asks.
func (p *pool) run(ctx context.Context, turns chan struct{}, j job, answer func(access) outcome) (r *result, err error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// Something outside may have killed a worker, perhaps while it was idle.
	for range Workers + 1 {
		if r, err = p.try(ctx, j, answer); err == nil && !r.Crowded || ctx.Err() != nil {
			break
		}
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, fmt.Errorf("%w (%w); if the system ended it for want of memory, give Fleetwave more, or lower --build-memory", errWorker, err)
	case r.Failure != nil:
		return nil, r.Failure
	}
	return r, nil
}

func (p *pool) try(ctx context.Context, j job, answer func(access) outcome) (*result, error) {
	c, limits, err := p.take()
	if err != nil {
		return nil, err
	}
	// The worker keeps to the limit itself. This is for one that no longer can.
	ctx, cancel := context.WithTimeout(ctx, limits.Time+10*time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = c.command.Process.Kill() })()

	j.Limits = limits
	r, err := c.converse(j, answer)
	switch {
	case err != nil:
		return nil, errors.Join(c.end(), ctx.Err())
	case r.Spent:
		_ = c.end()
	default:
		p.put(c)
	}
	return r, nil
}

func (p *pool) take() (*child, Limits, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c := p.idle[last]
		c.dismissal.Stop()
		p.idle = p.idle[:last]
		return c, p.limits, nil
	}
	c, err := startChild()
	return c, p.limits, err
}

func (p *pool) put(c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	c.dismissal = time.AfterFunc(linger, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, c); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			_ = c.end()
		}
	})
}

// child is a worker, as its parent sees it.
type child struct {
	command   *exec.Cmd
	to        *gob.Encoder
	from      *gob.Decoder
	heard     transcripts
	dismissal *time.Timer
}

func startChild() (*child, error) {
	// This name holds even if the program's file has been replaced by another release.
	program := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		var err error
		if program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	command := exec.Command(program)
	// It gets none of our credentials, and one time zone wherever it runs.
	command.Args, command.Env = []string{"fleetwave-build"}, []string{workerVariable + "=1", "TZ=UTC"}
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	return &child{command: command, to: gob.NewEncoder(in), from: gob.NewDecoder(out), heard: transcripts{}}, command.Start()
}

func (c *child) converse(j job, answer func(access) outcome) (*result, error) {
	for next := (toWorker{Job: &j}); ; {
		// A worker that is past a limit stops reading, and still has its last word.
		sendErr := c.to.Encode(next)
		var heard fromWorker
		if err := c.from.Decode(&heard); err != nil {
			return nil, err
		}
		if r := heard.Result; r != nil {
			r.documents = c.heard.of(&j).restore(r.Helm.Documents)
			return r, nil
		}
		if sendErr != nil {
			return nil, sendErr
		}
		next = toWorker{Outcome: answer(heard.Access)}
	}
}

// end returns how the process ended, which is never nil.
func (c *child) end() error {
	_ = c.command.Process.Kill()
	if err := c.command.Wait(); err != nil {
		return err
	}
	return io.ErrUnexpectedEOF
}

// The messages between a parent and its worker.
type (
	toWorker struct {
		Job     *job
		Outcome outcome
	}
	fromWorker struct {
		Access access
		Result *result
	}

	job struct {
		Limits Limits
		// Kustomization is the file to build. Without that or a Filling, the job is Helm.
		Kustomization string
		Filling       *Filling
		Helm          helmJob
	}
	result struct {
		YAML    []byte
		Filled  []json.RawMessage
		Helm    helmResult
		Failure *chart.Error
		// Spent is set if the worker can take no other job.
		Spent bool
		// Crowded is set if it ran out of memory while it kept other charts, which is no fault of the job's.
		Crowded bool
		// documents are Helm's, restored by the parent.
		documents []Document
	}
)
