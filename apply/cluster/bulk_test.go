package cluster

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestNoEventIsLostAroundALargeOne(t *testing.T) {
	large := `{"a":"` + strings.Repeat("x", 2*bulky) + `"}`
	want := []string{`{"a":1}`, large, `{"a":2}`, large, large, `{"a":"}"}`}
	whole := strings.Join(want, "\n") + "\n"
	var separate []io.Reader
	for _, event := range want {
		separate = append(separate, strings.NewReader(event+"\n"))
	}
	for name, stream := range map[string]io.Reader{
		"at once": strings.NewReader(whole), "one by one": io.MultiReader(separate...), "ending with the data": iotest.DataErrReader(strings.NewReader(whole)),
	} {
		var got []string
		for event, err := range events(stream) {
			if got = append(got, strings.TrimSpace(event)); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %d events that are not the %d sent", name, len(got), len(want))
		}
	}
}

func TestAClusterThatHangsGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, began := turnstile{make(turn, 1), time.Minute}, time.Now()
		gate.enter(t.Context())()
		hanging := gate.enter(t.Context())
		gate.enter(t.Context())
		hanging()
		gate.enter(t.Context())()
		if waited := time.Since(began); waited != 2*time.Minute {
			t.Errorf("waited %s for two that hung", waited)
		}
	})
}
