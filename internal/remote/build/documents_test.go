package build

import (
	"slices"
	"strings"
	"testing"
)

func TestAWorkerSendsOnlyTheTextThatItsLastRenderingLacked(t *testing.T) {
	var told, heard transcript
	for _, step := range []struct{ rendered, sent string }{{"a b", "a b"}, {"b c c", "c c"}, {"a c", "a"}, {"", ""}, {"c", "c"}} {
		var documents []document
		for text := range strings.FieldsSeq(step.rendered) {
			documents = append(documents, document{File: step.rendered, JSON: text, Digest: "of " + text})
		}
		told.abridge(documents)
		var sent, restored []string
		for i, d := range heard.restore(documents) {
			if restored = append(restored, d.JSON.Value()); documents[i].JSON != "" {
				sent = append(sent, documents[i].JSON)
			}
			if d.File != step.rendered {
				t.Errorf("%q: a document is from %q", step.rendered, d.File)
			}
		}
		if !slices.Equal(sent, strings.Fields(step.sent)) || !slices.Equal(restored, strings.Fields(step.rendered)) {
			t.Errorf("%q: sent %q, and restored %q", step.rendered, sent, restored)
		}
	}
}
