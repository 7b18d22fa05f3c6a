package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file keeps large objects and charts from costing memory once for each cluster.

// Bulky is the size from which an object counts as large. Many CRDs are several times that.
const Bulky = 64 << 10

// Turnstile lets only a few clusters at a time do work that takes much memory.
type Turnstile struct {
	room *semaphore.Weighted
	size int
	// patience is how long room is held at most, so that clusters which hang cannot keep the others out.
	patience time.Duration
}

// NewTurnstile has room for a total weight of size.
func NewTurnstile(size int, patience time.Duration) *Turnstile {
	return &Turnstile{semaphore.NewWeighted(int64(size)), size, patience}
}

// Enter waits for room. It also returns if the context ends, since the work then fails by itself.
func (t *Turnstile) Enter(ctx context.Context, weight int) (leave func()) {
	taken := int64(min(weight, t.size))
	if t.room.Acquire(ctx, taken) != nil {
		return func() {}
	}
	end := sync.OnceFunc(func() { t.room.Release(taken) })
	timer := time.AfterFunc(t.patience, end)
	return func() {
		timer.Stop()
		end()
	}
}

// smallFrames sends a large body in pieces. An HTTP/2 connection keeps a buffer as large as the largest frame that it has sent.
type smallFrames struct{ next http.RoundTripper }

const frameSize = 16 << 10

func (s smallFrames) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.ContentLength > frameSize {
		request = request.Clone(request.Context())
		request.Body = pieces{request.Body}
	}
	return s.next.RoundTrip(request)
}

func (s smallFrames) WrappedRoundTripper() http.RoundTripper { return s.next }

type pieces struct{ io.ReadCloser }

func (p pieces) Read(into []byte) (int, error) {
	return p.ReadCloser.Read(into[:min(len(into), frameSize)])
}

// readPage holds one item of a list at a time. An item is valid only during its visit.
func readPage(body io.Reader, visit func(json.RawMessage) error) (page metav1.ListMeta, err error) {
	in := json.NewDecoder(body)
	if opening, _ := in.Token(); opening != json.Delim('{') {
		return page, errNotKubernetes
	}
	hasItems, kind := false, ""
	for err == nil && in.More() {
		switch key, keyErr := in.Token(); {
		case keyErr != nil:
			err = keyErr
		case key == "kind":
			err = in.Decode(&kind)
		case key == "metadata":
			err = in.Decode(&page)
		case key == "items":
			hasItems, err = readItems(in, visit)
		default:
			err = in.Decode(&json.RawMessage{})
		}
	}
	if err != nil {
		return page, err
	}
	// A list that is cut short must not pass for a shorter one.
	if closing, _ := in.Token(); closing != json.Delim('}') || page.ResourceVersion == "" && (!hasItems || !strings.HasSuffix(kind, "List")) {
		return page, errNotKubernetes
	}
	return page, nil
}

func readItems(in *json.Decoder, visit func(json.RawMessage) error) (listed bool, err error) {
	if opening, err := in.Token(); err != nil || opening == nil {
		return false, err
	} else if opening != json.Delim('[') {
		return false, errNotKubernetes
	}
	for item := (json.RawMessage{}); err == nil && in.More(); {
		if err = in.Decode(&item); err == nil {
			err = visit(item)
		}
	}
	if err == nil {
		_, err = in.Token()
	}
	return true, err
}

// recordingReader remembers why a stream broke.
type recordingReader struct {
	io.Reader
	failure error
}

func (r *recordingReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		r.failure = err
	}
	return n, err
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
				grown, drained = grown || len(data) >= Bulky, len(bytes.TrimSpace(data[len(token):])) == 0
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
