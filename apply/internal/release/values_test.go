package release_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/fleetwave/fleetwave/apply/internal/generated"
	"github.com/fleetwave/fleetwave/apply/internal/release"
	"github.com/fleetwave/fleetwave/internal/model/object"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

var generators = []string{
	"randAlphaNum 16", "randAlpha 3", "randNumeric 6", "randAscii 12", "randBytes 18", "uuidv4", "randInt 0 1000000000 | toString",
	`shuffle "abcdefghijklmnop"`, `printf "%s%s" (randAlpha 1) (randAlphaNum 15)`, `printf "%s%s" (randAlpha 8) (randNumeric 8) | shuffle`,
	"randAlphaNum 32 | lower | trunc 12", "randAlphaNum 32 | sha256sum", "randAlphaNum 16 | b64enc", `printf "postgres://app:%s@db/x" (randAlphaNum 12)`,
	`now | date "2006-01-02T15:04:05.000000"`, `dateInZone "15:04:05.000000" "" "Europe/Paris"`, `bcrypt "pw"`, `htpasswd "user" "pw"`, `(split ":" (htpasswd "" "pw"))._1`,
	`encryptAES "key" "text"`,
	`genPrivateKey "ecdsa"`, `(genCA "ca" 10).Cert`, `(genSelfSignedCert "a" nil (list "a") 10).Cert`, `(genCA "ca" 10).Cert | toJson`,
	`(genCAWithKey "ca" 10 (genPrivateKey "ecdsa")).Key`, `(genSignedCert "a" nil nil 10 (genCA "unseen" 10)).Cert`,
}

func TestEachKindOfValueIsMadeOnceForEachCluster(t *testing.T) {
	var pairs []string
	for i, expression := range generators {
		pairs = append(pairs, fmt.Sprint("k", i), expression)
	}
	first := secret(pairs...)
	// A new version has another call before the others, and so renames them all.
	second := secret(append([]string{"added", "randAlphaNum 16"}, pairs...)...)
	a, b := newCluster(t), newCluster(t)
	installed := a.release(first, "")
	b.release(first, "")
	var values []string
	for i, expression := range generators {
		values = append(values, a.data(fmt.Sprint("k", i)))
		differ(t, expression+" on a second cluster", values[i], b.data(fmt.Sprint("k", i)))
	}
	if public := string(installed.Local.Objects[0].Public); strings.Count(public, object.Masked) != len(generators) {
		t.Errorf("not every value is masked: %s", public)
	}
	for _, step := range []struct {
		name string
		do   func()
	}{
		{"an upgrade", func() { a.release(second, "") }},
		{"a lost ledger", func() { a.loseLedger(); a.release(second, "") }},
		{"an upgrade after that", func() { a.release(first, "") }},
	} {
		step.do()
		for i, expression := range generators {
			equal(t, expression+" after "+step.name, a.data(fmt.Sprint("k", i)), values[i])
		}
	}
}

func TestValuesFollowTheirPlacesAndNotTheirOrder(t *testing.T) {
	users := func(names ...string) (text string) {
		for _, name := range names {
			text += fmt.Sprintf(`(printf "user: %s\npassword: %%s\n" (randAlphaNum 12)) `, name)
		}
		return "print " + text
	}
	c := newCluster(t)
	c.release(secret("a", "randAlphaNum 12", "b", "randAlphaNum 12", "users", users("ann", "bob")), "")
	a, b, before := c.data("a"), c.data("b"), strings.SplitAfter(c.data("users"), "\n")
	c.release(secret("users", users("bob", "cy", "ann"), "b", "randAlphaNum 40", "a", "randAlpha 12"), "")
	after := strings.SplitAfter(c.data("users"), "\n")
	equal(t, "a and b", c.data("a")+c.data("b"), a+b)
	equal(t, "ann's and bob's passwords", after[5]+after[1], before[1]+before[3])
	differ(t, "cy's password", after[3], before[1])
	differ(t, "cy's password", after[3], before[3])

	c.release(secret("b", "randAlphaNum 12"), "")
	c.release(secret("a", "randAlphaNum 12", "b", "randAlphaNum 12"), "")
	equal(t, "a value that was out of use", c.data("a"), a)
	c.release(secret("renamed", "randAlphaNum 12", "b", "randAlphaNum 12"), "")
	equal(t, "a value whose key was renamed", c.data("renamed"), a)
}

func TestTheFixedPartOfAFieldFollowsGit(t *testing.T) {
	for _, value := range []string{"randAlphaNum 12", "randAlphaNum 12 | sha1sum"} {
		template := secret("url", `printf "host=%s salt=%s" .Values.host (`+value+`)`)
		c := newCluster(t)
		c.release(template, "values: {host: old}")
		salt := strings.Fields(c.data("url"))[1]
		c.release(template, "values: {host: new}")
		equal(t, value, c.data("url"), "host=new "+salt)
		c.loseLedger()
		c.release(template, "values: {host: new}")
		c.release(template, "values: {host: newer}")
		equal(t, value+", once adopted", c.data("url"), "host=newer "+salt)
	}
}

func TestAHashFollowsItsPassword(t *testing.T) {
	template := secret("auth", `htpasswd "admin" .Values.password`)
	for _, adopt := range []bool{false, true} {
		c := newCluster(t)
		c.release(template, "values: {password: first}")
		if adopt {
			c.loseLedger()
		}
		if begun := c.release(template, "values: {password: second}"); begun.Unchanged {
			t.Error("a new password is no change")
		}
		if err := bcrypt.CompareHashAndPassword([]byte(strings.TrimPrefix(c.data("auth"), "admin:")), []byte("second")); err != nil {
			t.Errorf("adopted %v: %v", adopt, err)
		}
	}
}

const guarded = `{{ $old := lookup "v1" "Secret" "shop" "db" }}`

func TestAChecksumRestartsPodsOnlyWhenTheirSecretChanges(t *testing.T) {
	template := guarded + secret("password", `(dig "data" "password" "" $old | b64dec | default (randAlphaNum 12))`, "mode", ".Values.mode")
	c := newCluster(t)
	c.release(template, "values: {web: true, mode: a}")
	password, sum := c.data("password"), c.checksum()
	c.release(template, `values: {web: true, mode: a}, renewCertificates: "1"`)
	equal(t, "after an upgrade", c.checksum(), sum)

	// Under Helm it is the hash of a password that exists nowhere.
	checksum.Set(c.objects[web], strings.Repeat("ab", 32))
	c.loseLedger()
	c.release(template, `values: {web: true, mode: a}, renewCertificates: "1"`)
	c.release(template, "values: {web: true, mode: a}")
	equal(t, "after adoption and an upgrade", c.checksum(), strings.Repeat("ab", 32))
	c.release(template, "values: {web: true, mode: b}")
	differ(t, "the checksum of a changed Secret", c.checksum(), strings.Repeat("ab", 32))
	equal(t, "password", c.data("password"), password)
}

const family = `{{ $ca := genCA "ca" 90 }}{{ $leaf := genSignedCert "web" nil .Values.names 90 $ca }}`

var certificates = family + secret("ca", "$ca.Cert", "crt", "$leaf.Cert", "key", "$leaf.Key")

func (c *cluster) verify(name string) {
	c.t.Helper()
	pair, err := tls.X509KeyPair([]byte(c.data("crt")), []byte(c.data("key")))
	roots := x509.NewCertPool()
	if roots.AppendCertsFromPEM([]byte(c.data("ca"))); err == nil {
		_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name})
	}
	if err != nil {
		c.t.Error(err)
	}
}

func TestACertificateIsRemadeWhenItsInputsChange(t *testing.T) {
	c := newCluster(t)
	begun := c.release(certificates, "values: {names: [a]}")
	ca := c.data("ca")
	if expiry := begun.Local.Expiry; expiry.At.Sub(expiry.WarnFrom) != 30*24*time.Hour || !strings.HasPrefix(expiry.Field, "Secret shop/db /data/") {
		t.Errorf("expiry: %+v", expiry)
	}
	c.release(certificates, "values: {names: [a, b]}")
	c.verify("b")
	equal(t, "the authority, for new names", c.data("ca"), ca)

	leaf := c.data("crt")
	c.loseLedger()
	c.release(certificates, "values: {names: [a, b]}")
	equal(t, "the adopted family", c.data("ca")+c.data("crt"), ca+leaf)
	c.release(certificates, "values: {names: [c]}")
	c.verify("c")
	differ(t, "an adopted authority, which has no key,", c.data("ca"), ca)
}

func TestRenewalReplacesCertificatesAndNothingElse(t *testing.T) {
	keep := func(key, fresh string) string {
		return `(dig "data" "` + key + `" "" $old | b64dec | default ` + fresh + ")"
	}
	for name, template := range map[string]string{
		"plain":   family + secret("ca", "$ca.Cert", "crt", "$leaf.Cert", "key", "$leaf.Key", "password", "randAlphaNum 12"),
		"guarded": guarded + family + secret("ca", keep("ca", "$ca.Cert"), "crt", keep("crt", "$leaf.Cert"), "key", keep("key", "$leaf.Key"), "password", keep("password", "(randAlphaNum 12)")),
	} {
		c := newCluster(t)
		c.release(template, "values: {names: [a]}")
		ca, password := c.data("ca"), c.data("password")
		c.release(template, `values: {names: [a]}, renewCertificates: "2027"`)
		c.verify("a")
		differ(t, name+": the authority", c.data("ca"), ca)
		equal(t, name+": password", c.data("password"), password)
	}
}

func TestAdoptionStopsWhereCopiesDisagree(t *testing.T) {
	template := "{{ $p := randAlphaNum 12 }}" + secret("a", "$p", "b", "$p")
	c := newCluster(t)
	c.release(template, "")
	c.setData("b", "somethingelse")
	c.loseLedger()
	_, err := c.try(chartOf(t, template, ""), false)
	fails(t, err, "Secret shop/db /data/a and Secret shop/db /data/b should hold one generated value")
}

func TestALiveValueOfAnotherShapeIsKeptAndNeverReachesTheTemplate(t *testing.T) {
	const template, odd = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: {{ randAlphaNum 12 }} }}", "p}, type: injected #"
	c := newCluster(t)
	c.release(template, "")
	c.setData("password", odd)
	c.loseLedger()
	c.release(template, "")
	equal(t, "password and type", c.data("password")+c.field(object.Key{Kind: "Secret", Name: "db"}, "/type"), odd+"<nil>")
}

func TestALedgerCannotPutTextWhereGitHasFixedIt(t *testing.T) {
	next := chartOf(t, secret("password", "randAlphaNum 12", "role", `"reader-only"`), "")
	c := newCluster(t)
	begun := c.begin(next, false)
	forged := begun.Rendering
	forged.Pins = []generated.Pin{{Field: "Secret shop/db /data/role", From: "reader-only", To: "admin"}}
	equal(t, "the output with a forged pin", release.Replay(t.Context(), next, forged).Private, begun.Local.Private)

	begun.Values[0].Text = "x\nkind: Other"
	packed, _ := (&release.Ledger{Releases: []*release.Release{begun.Release}}).Encode()
	_, err := release.Decode(packed)
	fails(t, err, "damaged")
}

func TestAValueThatOnlyAHookJobHasIsNewForEachRelease(t *testing.T) {
	const hook = ", annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}"
	template := f.Job("backup"+hook, "{{ randAlpha 12 }}", "") + f.Doc("v1", "Secret", "db"+hook, "stringData: {password: '{{ randAlpha 12 }}'}") +
		f.ConfigMap("app", "{{ .Values.v }}")
	c := newCluster(t)
	image := func() string {
		return c.field(object.Key{Group: "batch", Kind: "Job", Name: "backup"}, "/spec/template/spec/containers/0/image")
	}
	c.release(template, "values: {v: 1}")
	first, password := image(), c.data("password")
	c.release(template, "values: {v: 2}")
	differ(t, "the Job's value", image(), first)
	equal(t, "the hook Secret's value", c.data("password"), password)
}
