package server

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNoEventIsLostAroundALargeOne(t *testing.T) {
	large := `{"a":"` + strings.Repeat("x", 2*Bulky) + `"}`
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
		gate, began := NewTurnstile(10, time.Minute), time.Now()
		gate.Enter(t.Context(), 6)()
		hanging := gate.Enter(t.Context(), 6)
		gate.Enter(t.Context(), 6)
		hanging()
		gate.Enter(t.Context(), 11)()
		if waited := time.Since(began); waited != 2*time.Minute {
			t.Errorf("waited %s for two that hung", waited)
		}
	})
}

func TestOnlyAWholeListIsAList(t *testing.T) {
	const whole = `{"kind":"SecretList","items":[{"a":[1]},{"b":"]}"}],"metadata":{"resourceVersion":"7","continue":"on"}}`
	read := func(body string) (items []string, page metav1.ListMeta, err error) {
		page, err = readPage(strings.NewReader(body), func(item json.RawMessage) error {
			items = append(items, string(item))
			return nil
		})
		return items, page, err
	}
	items, page, err := read(whole)
	if !slices.Equal(items, []string{`{"a":[1]}`, `{"b":"]}"}`}) || page.ResourceVersion != "7" || page.Continue != "on" || err != nil {
		t.Errorf("read %q and %+v: %v", items, page, err)
	}
	for _, empty := range []string{`{"kind":"SecretList","items":[]}`, `{"items":null,"metadata":{"resourceVersion":"1"}}`} {
		if items, _, err := read(empty); items != nil || err != nil {
			t.Errorf("%s gives %q: %v", empty, items, err)
		}
	}
	wrong := []string{`<html>Sign in</html>`, `{}`, `[]`, `{"items":[]}`, `{"items":null}`, `{"items":{}}`, `{"message":"slow down"}`}
	for end := range len(whole) {
		wrong = append(wrong, whole[:end])
	}
	for _, body := range wrong {
		if _, _, err := read(body); err == nil {
			t.Errorf("%s passes for a list", body)
		}
	}
}
