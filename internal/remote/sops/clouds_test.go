package sops_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getsops/sops/v3/keyservice"
	"google.golang.org/grpc"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// clouds stand in for three key services and their sign-in. They wrap for the sops command as its remote key service, and answer Fleetwave in memory.
type clouds struct {
	keyservice.UnimplementedKeyServiceServer
	mu sync.Mutex
	// plain is by a key's name, any context, and the wrapped bytes.
	plain map[string][]byte
	calls []string
}

func (c *clouds) Encrypt(_ context.Context, request *keyservice.EncryptRequest) (*keyservice.EncryptResponse, error) {
	key, blob, encoding := request.Key, rand.Text()+"\xff\xff\xff", base64.StdEncoding
	name := key.GetGcpKmsKey().GetResourceId()
	if aws := key.GetKmsKey(); aws != nil {
		name = fmt.Sprint(aws.Arn, aws.Context)
	} else if azure := key.GetAzureKeyvaultKey(); azure != nil {
		name, encoding = azure.VaultUrl+"/keys/"+azure.Name+"/"+azure.Version, base64.RawURLEncoding
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plain[name+blob] = request.Plaintext
	return &keyservice.EncryptResponse{Ciphertext: []byte(encoding.EncodeToString([]byte(blob)))}, nil
}

func (c *clouds) answer(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	var asked struct {
		KeyID, Alg, Value          string
		CiphertextBlob, Ciphertext []byte
		EncryptionContext          map[string]string
	}
	_ = json.Unmarshal(body, &asked)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, r.URL.Host)
	give := func(allowed bool, key, field string, encoding *base64.Encoding) (*http.Response, error) {
		if !allowed || c.plain[key] == nil {
			return reply(r, http.StatusBadRequest, `{"message": "it is refused"}`), nil
		}
		return reply(r, http.StatusOK, fmt.Sprintf(`{%q: %q}`, field, encoding.EncodeToString(c.plain[key]))), nil
	}
	const token, tenant = `{"access_token": "token", "token_type": "Bearer", "expires_in": 3600}`, "https://login.microsoftonline.com/tenant"
	switch signedIn, path := r.Header.Get("Authorization"), r.URL.Path; r.URL.Host {
	case "sts.eu-west-1.amazonaws.com":
		if strings.Contains(string(body), "role%2Foperators&") {
			return reply(r, http.StatusOK, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASSUMED</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
				"<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"), nil
		}
	case "kms.eu-west-1.amazonaws.com":
		return give(strings.Contains(signedIn, "Credential=ASSUMED/"), fmt.Sprint(asked.KeyID, asked.EncryptionContext)+string(asked.CiphertextBlob), "Plaintext", base64.StdEncoding)
	case "oauth2.googleapis.com":
		return reply(r, http.StatusOK, token), nil
	case "cloudkms.googleapis.com":
		return give(signedIn == "Bearer token", strings.TrimSuffix(strings.TrimPrefix(path, "/v1/"), ":decrypt")+string(asked.Ciphertext), "plaintext", base64.StdEncoding)
	case "login.microsoftonline.com":
		if strings.HasSuffix(path, "/token") {
			return reply(r, http.StatusOK, token), nil
		}
		return reply(r, http.StatusOK, strings.ReplaceAll(`{"token_endpoint": "T/oauth2/v2.0/token", "authorization_endpoint": "T/oauth2/v2.0/authorize", "issuer": "T/v2.0",
			"tenant_discovery_endpoint": "T/v2.0/.well-known/openid-configuration"}`, "T/", tenant+"/")), nil
	case "fleet.vault.azure.net":
		if signedIn != "Bearer token" {
			return reply(r, http.StatusUnauthorized, "{}", "WWW-Authenticate", `Bearer authorization="`+tenant+`", resource="https://vault.azure.net"`), nil
		}
		blob, _ := base64.RawURLEncoding.DecodeString(asked.Value)
		return give(asked.Alg == "RSA-OAEP-256", "https://"+r.URL.Host+strings.TrimSuffix(path, "/decrypt")+string(blob), "value", base64.RawURLEncoding)
	}
	return reply(r, http.StatusForbidden, "{}"), nil
}

// signInToClouds leaves no SDK anything of this machine's to find, and points each metadata service at a server that fails the test.
func signInToClouds(t *testing.T, d *desk) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if cloud, _, _ := strings.Cut(name, "_"); slices.Contains([]string{"AWS", "GOOGLE", "GCE", "AZURE", "SOPS"}, cloud) {
			t.Setenv(name, "")
		}
	}
	metadata := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a metadata service was asked for %s", r.URL) }))
	t.Cleanup(metadata.Close)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	account := object.Encode(map[string]string{
		"type": "service_account", "client_email": "fleet@example.com", "token_uri": "https://oauth2.googleapis.com/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	for name, value := range map[string]string{
		"HOME": t.TempDir(), "AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "OWN", "AWS_SECRET_ACCESS_KEY": "s",
		"GCE_METADATA_HOST": metadata.Listener.Addr().String(), "GOOGLE_APPLICATION_CREDENTIALS": d.file(string(account)),
		"IDENTITY_ENDPOINT": metadata.URL, "IDENTITY_HEADER": "h", "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client", "AZURE_FEDERATED_TOKEN_FILE": d.file("assertion"),
	} {
		t.Setenv(name, value)
	}
}

func TestEachCloudOpensWhatTheSOPSCommandWroteForItsKey(t *testing.T) {
	d, c := newDesk(t, "AWS_EC2_METADATA_DISABLED=true"), &clouds{plain: map[string][]byte{}}
	signInToClouds(t, d)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	keyservice.RegisterKeyServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	const arn, role = "arn:aws:kms:eu-west-1:111122223333:key/shop", "+arn:aws:iam::111122223333:role/"
	const google, azure = "projects/p/locations/global/keyRings/r/cryptoKeys/shop", "https://fleet.vault.azure.net/keys/shop"
	for allowed, flags := range map[string][]string{
		// The role and the profile that the file names are not the ones used.
		arn + role + "operators": {"--kms", arn + role + "authors", "--aws-profile", "authors", "--encryption-context", "team:a"},
		google:                   {"--gcp-kms", google},
		azure:                    {"--azure-kv", azure + "/0a1b"},
	} {
		seal := func(old, key string) string {
			args := []string{"--enable-local-keyservice=false", "--keyservice", "tcp://" + listener.Addr().String()}
			for _, flag := range flags {
				args = append(args, strings.Replace(flag, old, key, 1))
			}
			return d.seal("a.yaml", content, args...)
		}
		keys, sealed, others := allowing(t, c.answer, allowed), seal("", ""), seal("shop", "bank")
		c.calls = nil
		contains(t, "another key than "+allowed, open(keys, others)+fmt.Sprint(c.calls), "allow with --allow-key-service[]")
		contains(t, "its file under the name "+allowed, open(keys, strings.Replace(others, "bank", "shop", 1)), "does not open it")
		contains(t, allowed, open(keys, sealed), content)
		c.calls = nil
		contains(t, allowed+" again", open(keys, sealed)+fmt.Sprint(c.calls), content+"[]")
		if allowed == azure {
			contains(t, "a version that is a path", open(keys, strings.Replace(sealed, "version: 0a1b", "version: ../bank/0a1b", 1))+fmt.Sprint(c.calls), "`sops edit`[]")
		}
	}
}
