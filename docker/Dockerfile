# From the repository's root:
#   docker build -f docker/Dockerfile -t starfeed .
#   docker build -f docker/Dockerfile -t starfeed:nvidia --target nvidia .
FROM debian:12-slim AS build
COPY cmake/debian-packages.txt /source/cmake/
COPY docker/scripts/install-packages /source/docker/scripts/
RUN /source/docker/scripts/install-packages /source/cmake/debian-packages.txt
COPY . /source
RUN /source/docker/scripts/build /source /build /stage -DSTARFEED_TESTS=OFF

FROM debian:12-slim AS runtime
COPY --from=build /stage /
RUN /usr/local/share/starfeed/prepare-runtime
# A daemon makes its key and its certificate in /tls, unless they are there. Trainers need the
# certificate, so mount a volume that they can read.
ENV XDG_CACHE_HOME=/var/cache STARFEED_TLS_DIR=/tls
USER 10001:10001
WORKDIR /data
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=10s --start-period=30m CMD ["/usr/local/share/starfeed/health"]
ENTRYPOINT ["/usr/local/bin/starfeed"]
CMD ["serve", "/data/config.yaml", "--set=listen=0.0.0.0:50051", "--log-format=json"]

# NVIDIA's container toolkit mounts the driver, but not the file that tells OpenCL of it.
FROM runtime AS nvidia
COPY --from=build /stage/usr/local/share/starfeed/nvidia.icd /etc/OpenCL/vendors/
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["serve", "/data/config.yaml", "--set=listen=0.0.0.0:50051", "--log-format=json", \
     "--set=data_gen_device=opencl", "--set=training_devices=[]"]

FROM runtime AS cpu
