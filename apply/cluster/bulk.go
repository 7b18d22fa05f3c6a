package cluster

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"iter"
	"net/http"
	"sync"
	"time"
)

// This file keeps large objects and charts from costing memory once for each cluster.

// bulky is the size from which an object counts as large. Many CRDs are several times that.
const bulky = 64 << 10

// turnstile lets only a few clusters at a time do work that takes much memory.
type turnstile struct {
	places turn
	// patience is how long a place is held at most, so that clusters which hang cannot keep the others out.
	patience time.Duration
}

// enter also returns if the context ends, since the work then fails by itself.
func (t turnstile) enter(ctx context.Context) (leave func()) {
	if t.places.take(ctx) != nil {
		return func() {}
	}
	end := sync.OnceFunc(t.places.end)
	timer := time.AfterFunc(t.patience, end)
	return func() {
		timer.Stop()
		end()
	}
}

// smallFrames sends a large body in pieces. An HTTP/2 connection keeps a buffer as large as the largest frame that it has sent.
type smallFrames struct{ next http.RoundTripper }

func (s smallFrames) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.ContentLength >= bulky {
		request = request.Clone(request.Context())
		request.Body = pieces{request.Body}
	}
	return s.next.RoundTrip(request)
}

func (s smallFrames) WrappedRoundTripper() http.RoundTripper { return s.next }

type pieces struct{ io.ReadCloser }

func (p pieces) Read(into []byte) (int, error) {
	return p.ReadCloser.Read(into[:min(len(into), 16<<10)])
}

const largestEvent = 64 << 20

// events yields the JSON objects of a stream. A scanner's buffer never shrinks, so one that has grown is
// replaced when it holds no part of the next event.
func events(stream io.Reader) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for {
			grown, drained := false, false
			scanner := bufio.NewScanner(stream)
			scanner.Buffer(nil, largestEvent)
			scanner.Split(func(data []byte, _ bool) (int, []byte, error) {
				token := firstObject(data)
				grown, drained = grown || len(data) >= bulky, len(bytes.TrimSpace(data[len(token):])) == 0
				return len(token), token, nil
			})
			for !grown || !drained {
				if !scanner.Scan() {
					if scanner.Err() != nil {
						yield("", scanner.Err())
					}
					return
				}
				if !yield(scanner.Text(), nil) {
					return
				}
			}
		}
	}
}

// firstObject returns the first JSON object, or nil. Servers end each event with a line break, but nothing promises that they use no other.
func firstObject(data []byte) []byte {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{':
			depth++
		case c == '}':
			if depth--; depth == 0 {
				return data[:i+1]
			}
		}
	}
	return nil
}
