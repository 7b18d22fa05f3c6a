package sops_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetwave/fleetwave/internal/remote/sops"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) { return t(request) }

func allowing(t *testing.T, through transport, keys ...string) sops.Keys {
	t.Helper()
	services, err := sops.NewServices(sops.ServiceSettings{Allowed: keys, Transport: through})
	must(t, err)
	return sops.Keys{Services: services}
}

func reply(request *http.Request, status int, body string, header ...string) *http.Response {
	r := &http.Response{Request: request, StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return r
}

func TestARealVaultIsCalledOnlyForTheKeysThatAreAllowed(t *testing.T) {
	address, vault, err := sandbox.StartVault(t.Context(), t.TempDir(), "transit", "teams/transit")
	must(t, err)
	t.Cleanup(func() { vault.Stop(os.Kill) })
	d := newDesk(t, "VAULT_TOKEN="+sandbox.VaultToken)
	shop, bank := address+"/v1/teams/transit/keys/shop", address+"/v1/transit/keys/bank"
	shops, banks := d.seal("a.yaml", content, "--hc-vault-transit", shop), d.seal("a.yaml", content, "--hc-vault-transit", bank)

	var calls []string
	token := d.file("wrong")
	services, err := sops.NewServices(sops.ServiceSettings{Allowed: []string{shop + "/"}, VaultTokenFile: token, Transport: transport(func(r *http.Request) (*http.Response, error) {
		if calls = append(calls, r.URL.Path); "http://"+r.URL.Host != address {
			return nil, errors.New("it is not the Vault")
		}
		return http.DefaultTransport.RoundTrip(r)
	})})
	must(t, err)
	keys := sops.Keys{Services: services}
	for name, sealed := range map[string]string{
		"another key":     banks,
		"another address": strings.Replace(shops, address, "http://127.0.0.1:1", 1),
		"another engine":  strings.Replace(shops, "engine_path: teams/transit", "engine_path: teams/transit/../../transit", 1),
	} {
		contains(t, name, open(keys, sealed), "the operator can allow with --allow-key-service")
	}
	contains(t, "with no list", open(sops.Keys{}, shops), "it is encrypted for "+shop+", which the operator can allow with --allow-key-service")
	contains(t, "another source's key", open(keys.Within(sops.Wall{Others: []string{shop + "/"}}), shops), "a walled source has only its decryptionKeys")
	contains(t, "calls so far", fmt.Sprint(calls), "[]")

	contains(t, "a wrong token", open(keys, shops), "permission denied")
	must(t, os.WriteFile(token, []byte(sandbox.VaultToken+"\r\n"), 0o600))
	contains(t, "retried", fmt.Sprint(services.Retry(t.Context()), services.Changes(), services.Retry(t.Context())), "true 1 false")
	contains(t, "the file", open(keys, shops), content)
	contains(t, "for its source", open(keys.Within(sops.Wall{Own: []string{shop}}), shops), content)
	contains(t, "for another, once it is known", open(keys.Within(sops.Wall{Own: []string{bank}}), shops), "a walled source has only its decryptionKeys")
	contains(t, "calls", fmt.Sprint(calls), "[/v1/teams/transit/decrypt/shop /v1/teams/transit/decrypt/shop]")

	relabelled := strings.NewReplacer("key_name: bank", "key_name: shop", "engine_path: transit", "engine_path: teams/transit").Replace(banks)
	contains(t, "another's file under this key's name", open(keys, relabelled), shop+" does not open it")
	contains(t, "the next file", open(keys, d.seal("a.yaml", content, "--hc-vault-transit", shop)), content)
}

const vaultKey = "https://vault.example.com/v1/transit/keys/a"

// wrapped is a file with some wrapped keys of vaultKey, which nothing opens.
func wrapped(keys ...string) string {
	const value = "ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]"
	file := "a: " + value + "\nsops:\n  lastmodified: '2024-01-02T03:04:05Z'\n  mac: " + value + "\n  hc_vault:\n"
	for _, key := range keys {
		file += "  - {vault_address: 'https://vault.example.com', engine_path: transit, key_name: a, created_at: '2024-01-02T03:04:05Z', enc: " + key + "}\n"
	}
	return file
}

func TestAServiceThatHangsIsWaitedForOnceAndAskedAgain(t *testing.T) {
	t.Setenv("VAULT_TOKEN", "token")
	synctest.Test(t, func(t *testing.T) {
		hangs, began := true, time.Now()
		keys := allowing(t, func(r *http.Request) (*http.Response, error) {
			if hangs {
				<-r.Context().Done()
				return nil, r.Context().Err()
			}
			return reply(r, http.StatusOK, `{"data": {"plaintext": "AAAA"}}`), nil
		}, vaultKey)
		for _, file := range []string{"one", "two", "three"} {
			contains(t, file, open(keys, wrapped(file)), "no answer came within 10s")
			keys.Services.ForgetFailures()
		}
		vault := sops.NewVault(keys)
		vault.Unlock([]byte(wrapped("one")))
		vault.Unlock([]byte(wrapped("two")))
		contains(t, "while it hangs", fmt.Sprint(time.Since(began), vault.Unanswered[:1], keys.Services.Retry(t.Context()), time.Since(began)), "10s ["+vaultKey+"] false 20s")
		hangs = false
		contains(t, "when it is back", fmt.Sprint(keys.Services.Retry(t.Context())), "true")
		contains(t, "a file that is new to it", open(keys, wrapped("four")), "changed after it was encrypted")
	})
}

func TestAFileCannotLeadToAnotherHostOrMakeCallsWithoutEnd(t *testing.T) {
	t.Setenv("VAULT_TOKEN", "token")
	synctest.Test(t, func(t *testing.T) {
		calls, status := map[string]int{}, http.StatusBadRequest
		keys := allowing(t, func(r *http.Request) (*http.Response, error) {
			calls[r.URL.Host]++
			return reply(r, status, `{"errors": ["no"]}`, "Location", "https://other.example.com/"), nil
		}, vaultKey)
		contains(t, "many keys", open(keys, wrapped(strings.Split("abcdefghijklmnopqrstuvwxyz", "")...)), "more than 16 times")
		contains(t, "calls", fmt.Sprint(calls), "map[vault.example.com:16]")
		status = http.StatusTemporaryRedirect
		contains(t, "a redirect", open(keys, wrapped("new")), "redirect, which is not followed")
		contains(t, "hosts", fmt.Sprint(len(calls)), "1")
	})
}

func TestTheOperatorsListIsChecked(t *testing.T) {
	for want, settings := range map[string]sops.ServiceSettings{
		"a service's key is arn:": {Allowed: []string{"https://vault.example.com"}},
		"a service's key is":      {Allowed: []string{"https://vault.example.com/v1/../keys/a"}},
		"is given twice":          {Allowed: []string{vaultKey, vaultKey + "/"}},
		"needs a key of Vault":    {Allowed: []string{"projects/p/locations/global/keyRings/r/cryptoKeys/k"}, VaultTokenFile: "token"},
	} {
		_, err := sops.NewServices(settings)
		contains(t, "the error", fmt.Sprint(err), want)
	}
}
