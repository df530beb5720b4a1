// Command webhook-provider is a machine provider for bare metal, meant to be
// copied. It hands out hosts from an inventory file, and runs a command to
// switch them on and off. See docs/providers/webhook.md.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"
)

func main() {
	var s server
	listen := flag.String("listen", "127.0.0.1:8090", "Address to serve on.")
	cert := flag.String("tls-cert-file", "", "Certificate to serve with. Without one, plain HTTP is served.")
	key := flag.String("tls-key-file", "", "Key of --tls-cert-file.")
	flag.StringVar(&s.inventoryFile, "inventory", "", "JSON file of hosts, which the server rewrites.")
	flag.StringVar(&s.tokenFile, "token-file", "", "File with the bearer token that callers must send.")
	flag.StringVar(&s.powerCommand, "power-command", "", "Program that is run with on or off and a provider ID. It must be quick, and safe to repeat.")
	flag.Parse()
	if s.inventoryFile == "" || s.tokenFile == "" || s.powerCommand == "" {
		log.Fatal("--inventory, --token-file and --power-command are required")
	}
	if _, err := load(s.inventoryFile); err != nil {
		log.Fatal(err)
	}

	httpServer := &http.Server{Addr: *listen, Handler: s.routes(), ReadTimeout: 10 * time.Second}
	log.Printf("serving on %s", *listen)
	if *cert != "" {
		log.Fatal(httpServer.ListenAndServeTLS(*cert, *key))
	}
	log.Fatal(httpServer.ListenAndServe())
}
