package delegation

import "github.com/writlet/writlet/internal/private"

// These hold the methods that only package tools may call.
type (
	privateVerifier struct{ Of *Verifier }
	privateGrant    struct{ Of *Grant }

	verifierHatch = private.Hatch[privateVerifier]
	grantHatch    = private.Hatch[privateGrant]
)

var _, _ = Verifier{verifierHatch: verifierHatch{}}, Grant{grantHatch: grantHatch{}}
