// RUN: opt -inline=max-iterations=0
