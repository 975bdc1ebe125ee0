package host

// Refusal says why a host can start none of one user's jobs, although it can start others'.
type Refusal struct {
	User string `cbor:"1,keyasint,omitempty"`
	Why  string `cbor:"2,keyasint,omitempty"` // a sentence that names the host
}
