package cluster

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
)

const registryAddress = "127.0.0.1:5000"

// registry serves the built images for pulling, so that manifests work with the
// image names and pull policies that they ship with.
type registry map[string]storedImage

type storedImage struct {
	dir      string
	manifest v1.Descriptor
}

func startRegistry() error {
	images := registry{}
	for _, dir := range filepath.SplitList(os.Getenv(imagesVariable)) {
		index, err := layout.ImageIndexFromPath(dir)
		if err != nil {
			return err
		}
		list, err := index.IndexManifest()
		if err != nil {
			return err
		}
		images[filepath.Base(filepath.Dir(dir))] = storedImage{dir, list.Manifests[0]}
	}
	for _, host := range []string{"docker.io", "ghcr.io", "registry.k8s.io", "localhost", "registry.test"} {
		if err := pullFrom(registryAddress, host); err != nil {
			return err
		}
	}
	listener, err := net.Listen("tcp", registryAddress)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: images, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return nil
}

// pullFrom has the node fetch a host's images from an address, over plain HTTP.
func pullFrom(address, host string) error {
	hosts := fmt.Appendf(nil, "server = \"http://%[1]s\"\n[host.\"http://%[1]s\"]\n", address)
	return writeFile(filepath.Join(stateDir, "registries", host, "hosts.toml"), hosts)
}

// TrustRegistry lets the node pull from a test's own registry, which has no TLS.
func (c *Cluster) TrustRegistry(address string) error { return pullFrom(address, address) }

// ServeHTTP answers /v2/<name>/manifests/<reference> and /v2/<name>/blobs/<digest>.
func (images registry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	collection := path.Dir(r.URL.Path)
	image, ok := images[path.Base(path.Dir(collection))]
	if !ok {
		http.NotFound(w, r)
		return
	}
	digest := strings.TrimPrefix(path.Base(r.URL.Path), "sha256:")
	if path.Base(collection) == "manifests" {
		digest = image.manifest.Digest.Hex
		w.Header().Set("Content-Type", string(image.manifest.MediaType))
		w.Header().Set("Docker-Content-Digest", image.manifest.Digest.String())
	}
	http.ServeFile(w, r, filepath.Join(image.dir, "blobs", "sha256", digest))
}
