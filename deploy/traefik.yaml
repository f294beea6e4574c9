# Traefik 3 in front of allot's services: traefik --configFile=traefik.yaml
# Put in a master's URL, and a token from: allot token create --user traefik --read-only
entryPoints:
  web:
    address: ":80"

providers:
  # An instance serves for 8 s after it has left the routes, which must outlast both of these.
  providersThrottleDuration: 1s
  http:
    pollInterval: 1s
    endpoint: http://127.0.0.1:7070/v1/routes/traefik
    headers:
      Authorization: Bearer TOKEN
    # For a cluster with TLS, whose URL starts with https:
    # tls:
    #   ca: /etc/traefik/allot-ca.pem

global:
  checkNewVersion: false
  sendAnonymousUsage: false
