FROM python:3.11-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[mcp]' \
    && useradd --create-home countersign \
    && install -d -o countersign /data /agents
USER countersign
ENV COUNTERSIGN_DATA_DIR=/data
VOLUME /data
# Mount your agents' modules here.
WORKDIR /agents
EXPOSE 8000
ENTRYPOINT ["countersign"]
CMD ["serve", "--host", "0.0.0.0"]
