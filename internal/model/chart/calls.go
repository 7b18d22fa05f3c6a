package chart

import (
	"regexp"
	"sync"
)

// Call is one use of a template function whose result would differ each time.
type Call struct {
	// Name is the template's file, and the call's number within it. A file that is
	// included for a checksum repeats its names, and so gets the same answers.
	Name string
	Answer
	Source Source
	// Signer names the call that made the certificate which signed this one.
	Signer string
}

// Source says where a call's answer came from.
type Source int

// The sources of an answer.
const (
	StandIn Source = iota
	Offered
	Generated
)

// Answer is the result of a call.
type Answer struct {
	Function string `json:"function"`
	// Text is the result, or a certificate. Key is that certificate's key.
	Text string `json:"text"`
	Key  string `json:"key,omitempty"`
	// Inputs is a digest of the arguments, for a function whose result must follow them.
	Inputs string `json:"inputs,omitempty"`

	// Found is set for a value that was read from a live object. Its inputs are unknown, so it is checked against the call's own.
	Found bool `json:"-"`
	// AnySigner excuses a found certificate from being signed by the call's authority, of which the cluster has no copy.
	AnySigner bool `json:"-"`
}

// Family groups the functions that can take each other's answers.
type Family int

// The families.
const (
	RandomText Family = iota + 1
	RandomNumber
	Shuffled
	Clock
	Hash
	PrivateKey
	Certificate
)

// Function describes a template function that generates.
type Function struct {
	Family Family
	// Shape is a regular expression for every Text that the function can give.
	Shape string
}

const (
	base64Shape      = `[A-Za-z0-9+/]*={0,2}`
	certificateShape = `-----BEGIN CERTIFICATE-----\n[A-Za-z0-9+/=\n]+-----END CERTIFICATE-----\n?`
	// KeyShape is a regular expression for a private key.
	KeyShape = `-----BEGIN [A-Z ]*PRIVATE KEY-----\n[A-Za-z0-9+/=\n]+-----END [A-Z ]*PRIVATE KEY-----\n?`
)

// Functions lists them all, by their names in templates.
var Functions = map[string]Function{
	"randAlphaNum":             {RandomText, `[A-Za-z0-9]*`},
	"randAlpha":                {RandomText, `[A-Za-z]*`},
	"randNumeric":              {RandomText, `[0-9]*`},
	"randAscii":                {RandomText, `[ -~]*`},
	"randBytes":                {RandomText, base64Shape},
	"uuidv4":                   {RandomText, `[0-9a-f-]{36}`},
	"randInt":                  {RandomNumber, `-?[0-9]+`},
	"shuffle":                  {Shuffled, `[^\n]*`},
	"now":                      {Clock, `\d{4}-\d\d-\d\dT[0-9:.]+Z`},
	"bcrypt":                   {Hash, `\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}`},
	"encryptAES":               {Hash, base64Shape},
	"genPrivateKey":            {PrivateKey, KeyShape},
	"genCA":                    {Certificate, certificateShape},
	"genCAWithKey":             {Certificate, certificateShape},
	"genSelfSignedCert":        {Certificate, certificateShape},
	"genSelfSignedCertWithKey": {Certificate, certificateShape},
	"genSignedCert":            {Certificate, certificateShape},
	"genSignedCertWithKey":     {Certificate, certificateShape},
}

// Family returns that of the function which gave the answer.
func (a Answer) Family() Family { return Functions[a.Function].Family }

// WellFormed reports whether the answer is one that its function could give.
// Templates paste answers into YAML, so one from a cluster must be nothing else.
func (a Answer) WellFormed() bool {
	shape, known := wholeShapes()[a.Function]
	return known && shape.MatchString(a.Text) && (a.Key == "" || wholeShapes()["genPrivateKey"].MatchString(a.Key))
}

var wholeShapes = sync.OnceValue(func() map[string]*regexp.Regexp {
	shapes := map[string]*regexp.Regexp{}
	for name, function := range Functions {
		shapes[name] = regexp.MustCompile(`^(?:` + function.Shape + `)$`)
	}
	return shapes
})

// Findable reports whether a stand-in is long enough that any text which holds it is a copy of it.
func Findable(standIn string) bool { return len(standIn) >= 8 }
