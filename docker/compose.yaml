# export STARFEED_DATA=/folder/with/config.yaml STARFEED_TOKEN=$(openssl rand -hex 32)
# docker compose -f docker/compose.yaml up --detach --scale starfeed=4
#
# A trainer on the network `starfeed` finds all of them as starfeed:50051. It needs the token, and
# the certificate that the daemons make:
#   docker run --network starfeed -e STARFEED_TOKEN -v starfeed-tls:/tls:ro -e STARFEED_TLS_DIR=/tls IMAGE
services:
  starfeed:
    image: starfeed
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      STARFEED_TOKEN: ${STARFEED_TOKEN:?set it to the output of openssl rand -hex 32}
    volumes:
      - ${STARFEED_DATA:?set it to the folder with config.yaml}:/data:ro
      - cache:/var/cache/starfeed
      - tls:/tls
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 20s
    deploy:
      replicas: 2
      resources:
        limits:
          cpus: "2"
          memory: 8G

volumes:
  cache:
  tls:
    name: starfeed-tls

networks:
  default:
    name: starfeed
