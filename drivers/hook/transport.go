package hook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"time"
)

const callTimeout = 10 * time.Second

// TLSFiles are read at every call, so that rotated ones are picked up. All are optional.
type TLSFiles struct {
	CA, Cert, Key string
}

// Check reports whether the files can be used.
func (f TLSFiles) Check() error {
	_, err := f.config()
	return err
}

func (f TLSFiles) config() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", f.CA)
		}
	}
	if f.Cert != "" || f.Key != "" {
		certificate, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, fmt.Errorf("load the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// send makes one round trip on a connection of its own, so it follows no
// redirect and never replays a request.
func send(request *http.Request, files TLSFiles, proxy func(*http.Request) (*url.URL, error)) (*http.Response, error) {
	config, err := files.config()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: proxy, TLSClientConfig: config, DisableKeepAlives: true, MaxResponseHeaderBytes: maxBody}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return nil, describe(err)
	}
	return reply, nil
}

// describe words a transport's error anew. Go's own quotes what a server sent in
// place of HTTP, and has a source port that would change status at every try.
func describe(err error) error {
	var errno syscall.Errno
	var lookup *net.DNSError
	var certificate *tls.CertificateVerificationError
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("no reply in time")
	case errors.As(err, &errno):
		return errno
	case errors.As(err, &lookup):
		return fmt.Errorf("cannot resolve %s", lookup.Name)
	case errors.As(err, &certificate):
		return errors.New("the server's certificate is not trusted for this address")
	}
	return errors.New("the connection broke, or the reply is not HTTP")
}

func unexpectedStatus(code int) error {
	if code/100 == 3 {
		return fmt.Errorf("status %d, a redirect, which is never followed", code)
	}
	return fmt.Errorf("status %d", code)
}
