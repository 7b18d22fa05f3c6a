package server

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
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

// newDecoder takes all that a server may send.
func newDecoder(from io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(from, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// readPage holds one item of a list at a time. An item is valid only during its visit.
func readPage(body io.Reader, visit func(json.RawMessage) error) (page metav1.ListMeta, err error) {
	in := newDecoder(body)
	if opening, _ := in.ReadToken(); opening.Kind() != '{' {
		return page, errNotKubernetes
	}
	decode := func(into any) error {
		value, err := in.ReadValue()
		return cmp.Or(err, json.Unmarshal(value, into))
	}
	hasItems, kind := false, ""
	for err == nil && in.PeekKind() == '"' {
		switch key, keyErr := in.ReadToken(); {
		case keyErr != nil:
			err = keyErr
		case key.String() == "kind":
			err = decode(&kind)
		case key.String() == "metadata":
			err = decode(&page)
		case key.String() == "items":
			hasItems, err = readItems(in, visit)
		default:
			err = in.SkipValue()
		}
	}
	if err != nil {
		return page, err
	}
	// A list that is cut short must not pass for a shorter one.
	if closing, _ := in.ReadToken(); closing.Kind() != '}' || page.ResourceVersion == "" && (!hasItems || !strings.HasSuffix(kind, "List")) {
		return page, errNotKubernetes
	}
	return page, nil
}

func readItems(in *jsontext.Decoder, visit func(json.RawMessage) error) (listed bool, err error) {
	if opening, err := in.ReadToken(); err != nil || opening.Kind() == 'n' {
		return false, err
	} else if opening.Kind() != '[' {
		return false, errNotKubernetes
	}
	for in.PeekKind() != ']' {
		item, err := in.ReadValue()
		if err == nil {
			err = visit(json.RawMessage(item))
		}
		if err != nil {
			return true, err
		}
	}
	_, err = in.ReadToken()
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
			scanner, object := bufio.NewScanner(stream), objectFinder{}
			scanner.Buffer(make([]byte, 1024), largestEvent)
			scanner.Split(func(data []byte, _ bool) (int, []byte, error) {
				token := object.find(data)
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

// objectFinder finds the end of a JSON object as it arrives. Servers end each event with a line break, but nothing promises that they use no other.
type objectFinder struct {
	next, depth int
	quoted      bool
}

// find returns the object that data starts with, or nil. It then goes on from where it was, once there is more.
func (f *objectFinder) find(data []byte) []byte {
	for i, depth, quoted := f.next, f.depth, f.quoted; ; i++ {
		for quoted && i < len(data) && data[i] != '"' && data[i] != '\\' {
			i++
		}
		if i >= len(data) {
			*f = objectFinder{i, depth, quoted}
			return nil
		}
		switch data[i] {
		case '\\':
			i++
		case '"':
			quoted = !quoted
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				*f = objectFinder{}
				return data[:i+1]
			}
		}
	}
}
