FROM python:3.14-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --create-home kgvqa \
    && install -d -o kgvqa /data
USER kgvqa
ENV KGVQA_HOME=/data/workspace KGVQA_CACHE=/data/cache HF_HOME=/data/models
ENTRYPOINT ["kgvqa"]
