package build

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"
	"k8s.io/client-go/util/cert"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// invocation is a function that generates, with its arguments.
type invocation struct {
	function string
	original reflect.Value
	args     []reflect.Value
}

func (in invocation) family() chart.Family { return chart.Functions[in.function].Family }

// inputs is "" for a value that stays whatever the arguments are, as a password does when its length changes.
func (in invocation) inputs() string {
	if in.family() == chart.RandomText || in.family() == chart.Clock {
		return ""
	}
	inputs := []any{in.function}
	for _, arg := range in.args {
		if arg.Kind() == reflect.Struct {
			// An authority is its certificate, with or without its key.
			arg = arg.FieldByName("Cert")
		}
		inputs = append(inputs, fmt.Sprint(arg.Interface()))
	}
	return object.Digest(object.Encode(inputs))
}

func (in invocation) generate() chart.Answer {
	results := in.original.Call(in.args)
	if last := results[len(results)-1]; len(results) > 1 && !last.IsNil() {
		panic(last.Interface())
	}
	return fromResult(results[0])
}

func fromResult(result reflect.Value) chart.Answer {
	switch value := result.Interface().(type) {
	case string:
		return chart.Answer{Text: value}
	case int:
		return chart.Answer{Text: strconv.Itoa(value)}
	case time.Time:
		return chart.Answer{Text: value.UTC().Format(time.RFC3339Nano)}
	}
	return chart.Answer{Text: result.FieldByName("Cert").String(), Key: result.FieldByName("Key").String()}
}

// toResult undoes fromResult.
func toResult(answer chart.Answer, of reflect.Type) reflect.Value {
	result := reflect.New(of).Elem()
	switch result.Interface().(type) {
	case string:
		result.SetString(answer.Text)
	case int:
		n, _ := strconv.ParseInt(answer.Text, 10, 64)
		result.SetInt(n)
	case time.Time:
		t, _ := time.Parse(time.RFC3339Nano, answer.Text)
		result.Set(reflect.ValueOf(t))
	default:
		result.FieldByName("Cert").SetString(answer.Text)
		result.FieldByName("Key").SetString(answer.Key)
	}
	return result
}

// signer returns the authority among the arguments.
func (in invocation) signer() (authority chart.Answer, signed bool) {
	if !strings.HasPrefix(in.function, "genSignedCert") {
		return authority, false
	}
	return fromResult(in.args[4]), true
}

// givenKey returns the private key among the arguments.
func (in invocation) givenKey() (key string, given bool) {
	if !strings.HasSuffix(in.function, "WithKey") {
		return "", false
	}
	return in.args[len(in.args)-1].String(), true
}

// accepts reports whether the call could have given an answer.
func (in invocation) accepts(offer chart.Answer) bool {
	switch {
	case offer.Family() != in.family():
		return false
	case !offer.Found:
		return offer.Inputs == in.inputs()
	case in.family() == chart.Certificate:
		return in.certifies(offer)
	case in.function == "encryptAES":
		plain, err := sprigFunctions["decryptAES"].(func(string, string) (string, error))(in.args[0].String(), offer.Text)
		return err == nil && plain == in.args[1].String()
	case in.function == "bcrypt":
		return bcrypt.CompareHashAndPassword([]byte(offer.Text), []byte(in.args[0].String())) == nil
	}
	return true
}

// certifies reports whether a certificate from a cluster has the names, the key and the signer that are asked for.
func (in invocation) certifies(offer chart.Answer) bool {
	found, ok := parseCertificate(offer.Text)
	if !ok || found.Subject.CommonName != in.args[0].String() {
		return false
	}
	key, given := in.givenKey()
	if !given {
		key = offer.Key
	}
	if _, err := tls.X509KeyPair([]byte(offer.Text), []byte(key)); err != nil && key != "" {
		return false
	}
	if strings.HasPrefix(in.function, "genCA") {
		return found.IsCA
	}
	if signer, signed := in.signer(); signed && !offer.AnySigner {
		if authority, ok := parseCertificate(signer.Text); !ok || found.CheckSignatureFrom(authority) != nil {
			return false
		}
	}
	sameAddress := func(has net.IP, asked any) bool { return has.Equal(net.ParseIP(fmt.Sprint(asked))) }
	sameName := func(has string, asked any) bool { return has == asked }
	return slices.EqualFunc(found.IPAddresses, in.args[1].Interface().([]any), sameAddress) &&
		slices.EqualFunc(found.DNSNames, in.args[2].Interface().([]any), sameName)
}

func parseCertificate(text string) (*x509.Certificate, bool) {
	parsed, err := cert.ParseCertsPEM([]byte(text))
	if err != nil {
		return nil, false
	}
	return parsed[0], true
}
