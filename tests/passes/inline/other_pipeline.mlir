// RUN: opt -inline=default-pipeline=cse
