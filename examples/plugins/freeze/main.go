// Command freeze is a plugin in a process of its own. Before maintenance an admin freezes the server,
// and others can start nothing until the thaw. It also tells each task who launched it.
// It uses only HTTP and JSON, so it reads the same in any language.
//
//	freeze 127.0.0.1:8700 SECRET_FILE
package main

import (
	"crypto/subtle"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const manifest = `{
  "protocol": 1, "name": "freeze", "version": "1.0.0",
  "routes": [
    {"method": "GET", "path": "/plugins/freeze", "role": "viewer"},
    {"method": "PUT", "path": "/plugins/freeze", "role": "admin"}
  ],
  "middleware": [{"method": "POST", "path": "/start"}],
  "policy": true,
  "shutdown": true
}`

type object = map[string]any

// frozen holds the reason, which is empty if there is no freeze. A restart thaws.
var frozen atomic.Value

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: freeze ADDRESS SECRET_FILE")
	}
	secret, err := os.ReadFile(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	frozen.Store("")
	log.Printf("serving on http://%s", listener.Addr())
	server := http.Server{Handler: onlyAloft(strings.TrimSpace(string(secret)), routes()), ReadHeaderTimeout: time.Minute}
	log.Fatal(server.Serve(listener))
}

// onlyAloft checks the secret, without which the headers that name the user mean nothing.
func onlyAloft(secret string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+secret)) != 1 {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/manifest", func(w http.ResponseWriter, _ *http.Request) { reply(w, json.RawMessage(manifest)) })
	mux.HandleFunc("GET /v1/routes/plugins/freeze", func(w http.ResponseWriter, _ *http.Request) { reply(w, object{"reason": frozen.Load()}) })
	mux.HandleFunc("PUT /v1/routes/plugins/freeze", freeze)
	mux.HandleFunc("POST /v1/middleware", func(w http.ResponseWriter, r *http.Request) { reply(w, verdict(r)) })
	mux.HandleFunc("POST /v1/policy", policy)
	mux.HandleFunc("POST /v1/shutdown", func(http.ResponseWriter, *http.Request) { log.Print("Aloft has stopped") })
	return mux
}

// freeze takes the reason as plain text. None thaws.
func freeze(w http.ResponseWriter, r *http.Request) {
	reason, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1000))
	if err != nil {
		http.Error(w, "send a reason of at most 1000 bytes", http.StatusBadRequest)
		return
	}
	frozen.Store(strings.TrimSpace(string(reason)))
	reply(w, object{"reason": frozen.Load()})
}

func verdict(r *http.Request) object {
	if reason := frozen.Load().(string); reason != "" && r.Header.Get("X-Aloft-User-Role") != "admin" {
		return object{"allow": false, "reason": "the server is frozen: " + reason}
	}
	return object{"allow": true}
}

func policy(w http.ResponseWriter, r *http.Request) {
	var launch struct {
		User  struct{ Name string }
		Tasks []object // untyped, so that fields which this program does not know go back as they came
	}
	if err := json.NewDecoder(r.Body).Decode(&launch); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for _, task := range launch.Tasks {
		task["envs"].(object)["LAUNCHED_BY"] = launch.User.Name
	}
	answer := verdict(r)
	answer["tasks"] = launch.Tasks
	reply(w, answer)
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // Aloft may be gone
}
