package generated

import (
	"encoding/base64"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

func TestAnObjectIsSearchedIfItMayHoldAStandIn(t *testing.T) {
	const password, certificate, key = "s7andin8", "-----BEGIN CERTIFICATE-----\nAAAA\n", "-----BEGIN RSA PRIVATE KEY-----\nBBBB\n"
	calls := []chart.Call{{Answer: chart.Answer{Text: password}}, {Answer: chart.Answer{Text: certificate, Key: key}}}
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for text, want := range map[string]bool{
		"postgres://app:" + password + "@db": true,
		certificate:                          true,
		"key: |\n" + key:                     true,
		encoded(password):                    true,
		encoded(encoded(password)):           true,
		encoded(certificate)[:8] + "\r\n" + encoded(certificate)[8:] + "\n": true,
		`{"title": "A dashboard", "panels": []}`:                            false,
		"lettersThatAreNoBase64":                                            false,
	} {
		o := object.New(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}, "data": map[string]any{"a": text}})
		if got := mayHold(o, calls); got != want {
			t.Errorf("%q: got %t, want %t", text, got, want)
		}
	}
}
